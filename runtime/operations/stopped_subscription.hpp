#pragma once

#include "engine/store/handle.hpp"
#include "runtime/persistence/start_time.hpp"

#include <functional>

namespace streamfile::detail {

/// All that a file holds of a subscription.
struct StoppedSubscription {
    SubscriptionEntry entry;
    /// In order of sequence.
    std::vector<WaitingRetry> retries;
    /// One that the subscription had is dropped, unless the change sets another.
    std::optional<StartTime> start_time = {};
};

/// Takes the subscription's lock, and stores what `change` makes of it, with the pin that follows
/// from that, in one durable commit. If `change` empties the optional, the subscription is removed.
/// It may be called again, with a newer state.
Result<void> change_stopped_subscription(
    Store& store, std::string_view name,
    const std::function<Result<void>(std::optional<StoppedSubscription>&)>& change);

}  // namespace streamfile::detail
