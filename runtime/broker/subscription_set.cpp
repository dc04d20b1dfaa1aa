#include "runtime/broker/subscription_set.hpp"

#include "runtime/broker/access.hpp"

namespace streamfile::detail {

Subscription& SubscriptionSet::add(std::string_view key, Handlers handlers,
                                   std::shared_ptr<ConnectionHolder> holder) {
    auto spec = std::make_unique<SubscriptionSpec>();
    spec->settings.key = key;
    spec->handlers = std::move(handlers);
    spec->holder = std::move(holder);
    const Lock lock{mutex_};
    spec->host = host_;
    return *subscriptions_.emplace_back(RuntimeAccess::subscription(std::move(spec)));
}

void SubscriptionSet::set_host(const std::weak_ptr<SubscriptionHost>& host) {
    const Lock lock{mutex_};
    host_ = host;
    for (const auto& subscription : subscriptions_) RuntimeAccess::spec(*subscription).host = host;
}

std::vector<SubscriptionSpec*> SubscriptionSet::specs() const {
    const Lock lock{mutex_};
    std::vector<SubscriptionSpec*> specs;
    specs.reserve(subscriptions_.size());
    for (const auto& subscription : subscriptions_) {
        specs.push_back(&RuntimeAccess::spec(*subscription));
    }
    return specs;
}

}  // namespace streamfile::detail
