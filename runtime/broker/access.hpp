#pragma once

#include <streamfile/app.hpp>

#include "runtime/broker/connection.hpp"

namespace streamfile::detail {

/// The way from the runtime's public classes to what they hide.
struct RuntimeAccess {
    static Context context(Delivery& delivery) { return {&delivery, &delivery.record}; }
    static Publisher publisher(std::shared_ptr<Outlet> outlet) {
        return Publisher{std::move(outlet)};
    }
    static const std::shared_ptr<Outlet>& outlet(const Publisher& publisher) {
        return publisher.outlet_;
    }
    static const std::shared_ptr<Outlet>& outlet(const Broker& broker) { return broker.outlet_; }
    static const auto& subscriptions(const Broker& broker) { return broker.subscriptions_; }
    static auto connect(Broker& broker, const World& world) {
        broker.started_app_ = world.control;
        return broker.connect(world);
    }
    static std::unique_ptr<Subscription> subscription(std::unique_ptr<Plan> plan) {
        return std::unique_ptr<Subscription>{new Subscription{std::move(plan)}};
    }
    static Plan& plan(const Subscription& subscription) { return *subscription.plan_; }
    static const std::shared_ptr<Runner>& runner(const App& app) { return app.runner_; }
};

}  // namespace streamfile::detail
