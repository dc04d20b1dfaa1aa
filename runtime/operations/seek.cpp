#include <streamfile/operations.hpp>

#include "format/errors/try.hpp"
#include "format/text/name.hpp"
#include "runtime/file_broker/key_reader.hpp"
#include "runtime/operations/stopped_subscription.hpp"
#include "runtime/persistence/lineage.hpp"
#include "runtime/persistence/pattern_search.hpp"

#include <map>

namespace streamfile {
namespace {

using namespace detail;

/// The keys of a pattern differ in what they hold, so there a sequence is moved to what each has.
Result<Place> find_target(Handle& handle, std::string_view key, Position position,
                          bool is_pattern) {
    const Place place = SF_TRY(handle.resolve(key, position));
    const Sequence target = place.next;
    const KeyRange held = SF_TRY(handle.range(key));
    // If the caller named no particular sequence, go no lower than the floor, which retention may
    // have raised since `resolve` returned.
    if (position.kind() != Position::Kind::sequence || is_pattern) {
        return Place{std::clamp(target, held.floor, held.next), place.not_before};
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
Result<bool> comes_again(KeyReader& reader, std::string_view key, Sequence sequence,
                         Sequence target) {
    const Result<Record> record = reader.read(key, sequence);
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

/// Makes the change that moves a subscription, one whole key after the other.
class Mover {
public:
    Mover(const Store& store, SubscriptionChange& change)
        : change_(change),
          subscription_(change.subscription),
          handle_(*subscription_.handle),
          commit_(change.commit),
          reader_(store) {}

    Result<Moved> move(Position position) {
        SubscriptionEntry& entry = subscription_.entry;
        moved_.key = entry.key;
        SF_TRY(subscription_.for_each_retry_page([&](const StoredSubscription::RetryPage& page) {
            KeyRetries& of_key = retries_[std::string{page.key}];
            of_key.pages.push_back(page.number);
            std::ranges::copy(page.retries, std::back_inserter(of_key.retries));
        }));
        has_errors_ = SF_TRY(handle_.has_entries(entry_prefix(EntryKind::error, entry.id)));
        const WalkPlace end = BlockWalk{SF_TRY(handle_.live()), {}}.end();
        ++entry.serial;
        SF_TRY(for_each_key(handle_, subscription_.filter, [&](std::string_view key, KeyRange) {
            return move_in(key, position).and_then([&] { return change_.allow_step(); });
        }));
        if (entry.pattern) {
            // Only a time also applies to the keys that appear later.
            const bool is_time = position.kind() == Position::Kind::time;
            entry.pattern = {is_time ? position : Position::beginning(),
                             position == Position::end() ? end : WalkPlace{}};
        }
        commit_.set(subscription_entry_name(subscription_.name), encode(entry));
        return moved_;
    }

private:
    struct KeyRetries {
        /// The numbers of the pages that hold them.
        std::vector<std::uint64_t> pages;
        std::vector<WaitingRetry> retries;
    };

    Result<void> move_in(std::string_view key, Position to) {
        const bool is_pattern = subscription_.entry.pattern.has_value();
        auto [position, stored] = SF_TRY(subscription_.load_position(key));
        const Sequence from = position.settled.base();
        const Place place = SF_TRY(find_target(handle_, key, to, is_pattern));
        if (!is_pattern) moved_ = {moved_.key, from, place.next};
        ++moved_.keys;

        // The message of a retry in order is unsettled, so the move either passes it or delivers
        // it.
        if (stored.has_extra || !is_pattern) {
            for (const WaitingRetry& wait : SF_TRY(subscription_.load_waits(key))) {
                commit_.erase(
                    entry_name(EntryKind::wait, subscription_.entry.id, key, wait.sequence));
                cancel(key, wait);
            }
        }
        const std::optional<Sequence> oldest = SF_TRY(move_retries(key, from, place.next));
        KeyPosition moved{.settled = RangeSet{place.next},
                          .spent = std::move(position.spent),
                          .start_time = start_time_of(place)};
        // A key that the subscription has never met has no copies for it.
        if (!is_pattern || stored.pin != 0) moved.spent.add(position.settled);
        moved.spent.remove_from(SF_TRY(handle_.range(key)).next);
        subscription_.store_position(commit_, key, moved, oldest, stored);
        return {};
    }

    /// Stores the retries of the key that still wait, and returns the lowest of their sequences.
    Result<std::optional<Sequence>> move_retries(std::string_view key, Sequence from,
                                                 Sequence target) {
        const auto found = retries_.find(key);
        if (found == retries_.end()) return std::nullopt;
        auto& [pages, retries] = found->second;
        std::ranges::sort(retries, {}, &WaitingRetry::sequence);
        std::vector<WaitingRetry> waiting;
        for (const WaitingRetry& retry : retries) {
            const bool is_cancelled =
                retry.sequence < target ? target >= from
                                        : SF_TRY(comes_again(reader_, key, retry.sequence, target));
            is_cancelled ? cancel(key, retry) : waiting.push_back(retry);
        }
        std::span<const WaitingRetry> left = waiting;
        for (const std::uint64_t number : pages) {
            const std::string name = retry_page_name(subscription_.entry, number, key);
            const std::size_t count = std::min(retries_per_page, left.size());
            count > 0 ? commit_.set(name, encode(left.first(count))) : commit_.erase(name);
            left = left.subspan(count);
        }
        SF_ASSERT(left.empty());
        return waiting.empty() ? std::nullopt : std::optional{waiting.front().sequence};
    }

    void cancel(std::string_view key, const WaitingRetry& retry) {
        ++moved_.cancelled_retries;
        if (!has_errors_) return;
        commit_.erase(entry_name(EntryKind::error, subscription_.entry.id, key, retry.sequence));
    }

    SubscriptionChange& change_;
    StoredSubscription& subscription_;
    Handle& handle_;
    Commit& commit_;
    KeyReader reader_;
    std::map<std::string, KeyRetries, std::less<>> retries_;
    bool has_errors_ = false;
    Moved moved_;
};

}  // namespace

Result<Moved> seek(Store& store, std::string_view subscription, Position position) {
    Moved result;
    SF_TRY(change_stopped_subscription(store, subscription,
                                       [&](SubscriptionChange& change) -> Result<void> {
                                           result = SF_TRY(Mover{store, change}.move(position));
                                           return {};
                                       }));
    return result;
}

}  // namespace streamfile
