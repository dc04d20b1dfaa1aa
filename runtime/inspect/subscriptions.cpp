#include <streamfile/subscriptions.hpp>

#include "engine/store/handle.hpp"
#include "format/errors/try.hpp"
#include "format/file/entry.hpp"
#include "format/text/name.hpp"
#include "runtime/persistence/entries.hpp"
#include "runtime/persistence/lag.hpp"
#include "runtime/persistence/lineage.hpp"
#include "runtime/persistence/subscription_edit.hpp"
#include "runtime/persistence/subscription_lock.hpp"

#include <algorithm>

namespace streamfile {
namespace {

Result<std::optional<Sequence>> oldest_needed(const detail::Handle& handle,
                                              const SubscriptionInfo& subscription,
                                              detail::KeyRange range) {
    const auto stored = SF_TRY(handle.entry(detail::pin_name(subscription.key, subscription.name)));
    if (!stored) return std::nullopt;
    const Sequence oldest = std::max(detail::decode_pin(*stored), range.floor);
    return oldest < range.next ? std::optional{oldest} : std::nullopt;
}

Result<SubscriptionInfo> describe(const detail::StoredSubscription& stored) {
    detail::Handle& handle = *stored.handle;
    SubscriptionInfo described{stored.name, stored.entry.key, SF_TRY(count_lag(stored)),
                               SF_TRY(count_waiting(stored))};
    described.paused = stored.entry.is_paused;
    if (stored.entry.pattern) {
        std::uint64_t records = 0;
        SF_TRY(for_each_key(handle, stored.filter, [&](std::string_view, detail::KeyRange held) {
            records += held.next - 1;
            return Result<void>{};
        }));
        described.settled = detail::excess(records, described.lag);
        return described;
    }
    const detail::KeyRange range = SF_TRY(handle.range(described.key));
    const detail::RangeSet settled = SF_TRY(stored.load_position(described.key)).position.settled;
    described.settled = range.next - 1 - settled.count_missing(1, range.next);
    described.oldest_needed = SF_TRY(oldest_needed(handle, described, range));
    return described;
}

}  // namespace

Result<std::vector<SubscriptionInfo>> subscriptions(const Store& store) {
    detail::Handle& handle = detail::Access::handle(store);
    SF_TRY(handle.refresh());
    const detail::LockProbe locks{handle.location()};
    std::vector<SubscriptionInfo> found;
    for (const detail::StoredSubscription& stored :
         SF_TRY(detail::StoredSubscription::all(handle))) {
        SubscriptionInfo described = SF_TRY(describe(stored));
        described.running = locks.is_held(stored.name);
        found.push_back(std::move(described));
    }
    return found;
}

std::optional<std::string_view> retry_for(const Record& record) {
    const auto lineage = detail::lineage_of(record);
    if (!lineage || lineage->kind == detail::Lineage::Kind::dead_letter) return std::nullopt;
    return lineage->sender_name;
}

}  // namespace streamfile
