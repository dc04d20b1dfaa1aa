#pragma once

#include "runtime/persistence/subscription_edit.hpp"
#include "runtime/persistence/subscription_lock.hpp"

#include <functional>

namespace streamfile::detail {

/// A change to a subscription from outside the apps that run it, in one or more commits. If no app
/// runs it, none can start to while this exists. Those that do run it take in each commit, so in a
/// file of format 2 the change need not wait for them.
class SubscriptionChange {
public:
    /// Fails with `conflict` if the subscription runs in a file of format 1.
    static Result<SubscriptionChange> begin(Store& store, std::string_view name);

    /// The subscription as it was at the beginning.
    [[nodiscard]] const StoredSubscription& subscription() const { return subscription_; }
    [[nodiscard]] bool is_running() const { return is_running_; }
    /// The error for a change that needs the subscription stopped.
    [[nodiscard]] tl::unexpected<Error> refuse_as_running(std::string_view alternative = {}) const;

    /// Lets `work` change the subscription as it is now, and makes that durable. `work` is called
    /// again if someone else has changed it meanwhile.
    Result<void> step(const std::function<Result<void>(SubscriptionEdit&)>& work);

private:
    SubscriptionChange(StoredSubscription subscription, SubscriptionLocks locks, bool is_running)
        : subscription_(std::move(subscription)),
          locks_(std::move(locks)),
          is_running_(is_running) {}

    StoredSubscription subscription_;
    SubscriptionLocks locks_;
    bool is_running_;
    bool is_repaired_ = false;
};

}  // namespace streamfile::detail
