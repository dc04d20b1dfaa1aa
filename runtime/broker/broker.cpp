#include <streamfile/broker.hpp>

#include "runtime/broker/access.hpp"
#include "runtime/broker/connection.hpp"

namespace streamfile {

Broker::Broker()
    : subscriptions_(std::make_shared<detail::SubscriptionSet>()),
      holder_(std::make_shared<detail::ConnectionHolder>()) {}
Broker::Broker(Broker&&) noexcept = default;
Broker::~Broker() = default;

Publisher Broker::publisher() const {
    return detail::RuntimeAccess::publisher(holder_);
}

Subscription& Broker::add(std::string_view key, Handler handler) {
    return subscriptions_->add(key, {std::move(handler), {}}, holder_);
}

Subscription& Broker::add_batch(std::string_view key, BatchHandler handler) {
    return subscriptions_->add(key, {{}, std::move(handler)}, holder_);
}

}  // namespace streamfile
