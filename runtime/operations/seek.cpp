#include <streamfile/operations.hpp>

#include "format/errors/try.hpp"
#include "format/text/name.hpp"
#include "runtime/file_broker/loss.hpp"
#include "runtime/file_broker/rereader.hpp"
#include "runtime/operations/stopped_subscription.hpp"
#include "runtime/persistence/lineage.hpp"

namespace streamfile {
namespace {

using namespace detail;

Result<Place> find_target(Handle& handle, std::string_view key, Position position) {
    const Place place = SF_TRY(handle.resolve(key, position));
    const Sequence target = place.next;
    const KeyRange held = SF_TRY(handle.range(key));
    // If the caller named no particular sequence, go no lower than the floor, which retention may
    // have raised since `resolve` returned.
    if (position.kind() != Position::Kind::sequence) {
        return Place{std::max(target, held.floor), place.not_before};
    }
    if (target < held.floor) {
        return fail(ErrorCode::freed,
                    "retention has freed sequence {} of key {}; its beginning is now {}", target,
                    quoted(key), held.floor);
    }
    if (target > held.next) {
        return fail(ErrorCode::invalid_argument,
                    "sequence {} is past the end of key {}, whose next record will be {}", target,
                    quoted(key), held.next);
    }
    return place;
}

/// Whether the message in the record at `sequence` will be delivered again after a seek to
/// `target`.
Result<bool> comes_again(const Store& store, Rereader& rereader, std::string_view key,
                         Sequence sequence, Sequence target) {
    const Result<Record> record = rereader.read(store, key, sequence);
    if (!record) {
        // A lost record counts as coming again: the subscription will report the loss when it reads
        // this far.
        if (is_loss(record.error())) return true;
        return tl::unexpected(record.error());
    }
    // An ordinary record is simply read again. But a retry copy that was addressed to this
    // subscription becomes spent in the seek, and will be skipped. Its message then comes again
    // only if the seek goes back far enough to read the original record.
    const std::optional<Lineage> lineage = lineage_of(*record);
    return !lineage || lineage->kind != Lineage::Kind::addressed_copy ||
           (lineage->first.key == key && lineage->first.sequence >= target);
}

Result<Moved> move(const Store& store, StoppedSubscription& subscription, Position position) {
    Handle& handle = Access::handle(store);
    SubscriptionEntry& entry = subscription.entry;
    const Sequence from = entry.settled.base();
    const Place place = SF_TRY(find_target(handle, entry.key, position));
    const Sequence target = place.next;
    subscription.start_time = start_time_of(place);

    Rereader rereader;
    std::vector<WaitingRetry> waiting;
    for (const WaitingRetry& retry : subscription.retries) {
        const bool is_cancelled =
            retry.sequence < target
                ? target >= from
                : SF_TRY(comes_again(store, rereader, entry.key, retry.sequence, target));
        if (!is_cancelled) waiting.push_back(retry);
    }
    const std::uint64_t cancelled = subscription.retries.size() - waiting.size();
    subscription.retries = std::move(waiting);

    entry.spent.add(std::exchange(entry.settled, RangeSet{target}));
    entry.spent.remove_from(SF_TRY(handle.range(entry.key)).next);
    entry.delivery_limit = 0;
    entry.charges.clear();
    return Moved{entry.key, from, target, cancelled};
}

}  // namespace

Result<Moved> seek(Store& store, std::string_view subscription, Position position) {
    Moved result;
    SF_TRY(change_stopped_subscription(
        store, subscription, [&](std::optional<StoppedSubscription>& stopped) -> Result<void> {
            result = SF_TRY(move(store, *stopped, position));
            return {};
        }));
    return result;
}

}  // namespace streamfile
