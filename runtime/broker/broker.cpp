#include <streamfile/broker.hpp>

#include "format/text/name.hpp"
#include "runtime/broker/access.hpp"
#include "runtime/broker/connection.hpp"

#include <fmt/format.h>

namespace streamfile {
namespace {

std::unique_ptr<Subscription> make_subscription(std::string_view key, detail::Handlers handlers) {
    auto spec = std::make_unique<detail::SubscriptionSpec>();
    spec->settings.key = key;
    spec->handlers = std::move(handlers);
    return detail::RuntimeAccess::subscription(std::move(spec));
}

}  // namespace

Broker::Broker() : holder_(std::make_shared<detail::ConnectionHolder>()) {}
Broker::Broker(Broker&&) noexcept = default;
Broker::~Broker() = default;

Publisher Broker::publisher() const {
    return detail::RuntimeAccess::publisher(holder_);
}

Subscription& Broker::add(std::string_view key, Handler handler) {
    return keep(make_subscription(key, {std::move(handler), {}}));
}

Subscription& Broker::add_batch(std::string_view key, BatchHandler handler) {
    return keep(make_subscription(key, {{}, std::move(handler)}));
}

Subscription& Broker::keep(std::unique_ptr<Subscription> subscription) {
    if (started_app_) {
        const std::string& key = detail::RuntimeAccess::spec(*subscription).settings.key;
        started_app_->log_late_setup({}, fmt::format("subscribe({})", detail::quoted(key)));
    }
    return *subscriptions_.emplace_back(std::move(subscription));
}

}  // namespace streamfile
