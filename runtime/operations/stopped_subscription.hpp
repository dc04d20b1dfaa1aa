#pragma once

#include "runtime/persistence/stored_subscription.hpp"

#include <functional>

namespace streamfile::detail {

/// A change to a subscription that is not running. For a subscription to one key it is one commit.
/// A pattern may have too many keys for that, so its change is committed in steps.
struct SubscriptionChange {
    /// Call this wherever the change could be cut short without losing a message. Under a pattern,
    /// it commits what has gathered, if that is enough for a step.
    Result<void> allow_step();
    /// Erases all entries whose names start with `prefix`, and allows a step after each.
    Result<void> erase_entries(std::string_view prefix);

    StoredSubscription subscription;
    Commit commit{Purpose::metadata};
};

/// Takes the subscription's lock, lets `make` add to a change, and makes that change durable. It
/// fails if the subscription has changed meanwhile, and `make` may then be called a second time,
/// with the newer state. `make` must end by setting or erasing the subscription's entry.
Result<void> change_stopped_subscription(
    Store& store, std::string_view name,
    const std::function<Result<void>(SubscriptionChange&)>& make);

}  // namespace streamfile::detail
