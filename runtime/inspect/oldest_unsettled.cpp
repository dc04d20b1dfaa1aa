#include <streamfile/subscriptions.hpp>

#include "format/errors/try.hpp"
#include "runtime/persistence/key_reader.hpp"
#include "runtime/persistence/lineage.hpp"
#include "runtime/persistence/pattern_search.hpp"

namespace streamfile {
namespace {

using namespace detail;

/// In one key, the search gives up after this many records that are not for the subscription now.
constexpr int most_passed_records = 10'000;

/// Returns since when the first message of the key below `end` has been ready, if there is one.
Result<std::optional<Timestamp>> first_ready_in(const StoredSubscription& subscription,
                                                KeyReader& reader, std::string_view key,
                                                Sequence end, Timestamp now) {
    const KeyPosition position = SF_TRY(subscription.load_position(key)).position;
    const KeyRange held = SF_TRY(subscription.handle->range(key));
    end = std::min(end == 0 ? position.delivery_limit : end, held.next);
    Sequence sequence = position.settled.next_missing(held.floor);
    for (int passed = 0; sequence < end && passed < most_passed_records; ++passed) {
        const Result<Record> record = reader.read(key, sequence);
        if (!record && !is_loss(record.error())) return tl::unexpected(record.error());
        if (record) {
            const std::optional<Lineage> lineage = lineage_of(*record);
            const bool is_for_another = lineage && lineage->kind == Lineage::Kind::addressed_copy &&
                                        lineage->sender != subscription.entry.id;
            const Timestamp due = deliver_at(*record).value_or(Timestamp::min());
            if (!is_for_another && due <= now) return std::max(record->timestamp, due);
        }
        sequence = position.settled.next_missing(sequence + 1);
    }
    return std::nullopt;
}

}  // namespace

Result<std::optional<Timestamp>> oldest_unsettled(const Store& store, std::string_view subscription,
                                                  Timestamp now) {
    Handle& handle = Access::handle(store);
    const StoredSubscription stored = SF_TRY(StoredSubscription::get(handle, subscription)).first;
    KeyReader reader{store};
    if (!stored.entry.pattern) {
        return first_ready_in(stored, reader, stored.entry.key, max_number, now);
    }
    std::optional<Timestamp> oldest;
    for (PatternSearch search{SF_TRY(handle.live()), stored};;) {
        const Result<std::optional<PatternSearch::Found>> next = search.next();
        if (!next && next.error().code == ErrorCode::damaged) continue;
        const std::optional<PatternSearch::Found> found = SF_TRY(next);
        if (!found) return oldest;
        const std::optional<Timestamp> since =
            SF_TRY(first_ready_in(stored, reader, found->key, found->end, now));
        if (since) oldest = std::min(*since, oldest.value_or(*since));
        // Later blocks were committed later.
        if (since && found->is_block) return oldest;
    }
}

}  // namespace streamfile
