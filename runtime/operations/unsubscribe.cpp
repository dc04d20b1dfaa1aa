#include <streamfile/operations.hpp>

#include "format/errors/try.hpp"
#include "runtime/operations/stopped_subscription.hpp"

namespace streamfile {

Result<Unsubscribed> unsubscribe(Store& store, std::string_view subscription) {
    Unsubscribed result;
    const auto remove = [&](std::optional<detail::StoppedSubscription>& stopped) -> Result<void> {
        const detail::SubscriptionEntry& entry = stopped->entry;
        const detail::KeyRange held = SF_TRY(detail::Access::handle(store).range(entry.key));
        result = {entry.key, entry.settled.count_missing(held.floor, held.next),
                  stopped->retries.size()};
        stopped.reset();
        return {};
    };
    SF_TRY(detail::change_stopped_subscription(store, subscription, remove));
    return result;
}

}  // namespace streamfile
