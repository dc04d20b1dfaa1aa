#pragma once

#include <streamfile/app.hpp>

#include "runtime/broker/connection.hpp"
#include "runtime/broker/subscription_set.hpp"

namespace streamfile::detail {

/// The friend of the runtime's public classes, through which internal code reaches their private
/// members.
struct RuntimeAccess {
    static Context context(Delivery& delivery) { return {&delivery, &delivery.record}; }
    /// Keeps the message from being acked, as a publish that the context has refused does.
    static Result<void> refuse(Context& context, const Error& error) {
        return context.refuse(error);
    }
    static Publisher publisher(std::shared_ptr<ConnectionHolder> holder) {
        return Publisher{std::move(holder)};
    }
    static const std::shared_ptr<ConnectionHolder>& holder(const Publisher& publisher) {
        return publisher.holder_;
    }
    static const std::shared_ptr<ConnectionHolder>& holder(const Broker& broker) {
        return broker.holder_;
    }
    static SubscriptionSet& subscriptions(const Broker& broker) { return *broker.subscriptions_; }
    static auto connect(Broker& broker, const AppEnvironment& environment) {
        return broker.connect(environment);
    }
    static std::unique_ptr<Subscription> subscription(std::unique_ptr<SubscriptionSpec> spec) {
        return std::unique_ptr<Subscription>{new Subscription{std::move(spec)}};
    }
    static SubscriptionSpec& spec(const Subscription& subscription) { return *subscription.spec_; }
    static const std::shared_ptr<Runner>& runner(const App& app) { return app.runner_; }
};

}  // namespace streamfile::detail
