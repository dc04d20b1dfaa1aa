#pragma once

#include "engine/store/handle.hpp"
#include "runtime/persistence/start_time.hpp"

#include <functional>

namespace streamfile::detail {

/// The stored state of a subscription that no app is running, loaded so that it can be changed.
struct StoppedSubscription {
    SubscriptionEntry entry;
    /// In order of sequence.
    std::vector<WaitingRetry> retries;
    /// The start time to store with the changed subscription. It is empty after loading, so a start
    /// time that is in the file is erased unless the change sets a new one here.
    std::optional<StartTime> start_time = {};
};

/// Takes the subscription's lock, lets `change` edit its state, and stores the result and its new
/// pin in one durable commit. If `change` empties the optional, the subscription is removed. After
/// a conflict, `change` may be called a second time, with the newer state.
Result<void> change_stopped_subscription(
    Store& store, std::string_view name,
    const std::function<Result<void>(std::optional<StoppedSubscription>&)>& change);

}  // namespace streamfile::detail
