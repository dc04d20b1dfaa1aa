#include <streamfile/subscription.hpp>

#include "runtime/subscription/spec.hpp"
#include "runtime/subscription/status.hpp"

#include <algorithm>

namespace streamfile {
namespace {

/// Returns `spec`, so that a setter can change it. `call` is the setter's name, for the error that
/// is logged if the app has already started.
detail::SubscriptionSpec& change(detail::SubscriptionSpec& spec, std::string_view call) {
    if (const std::shared_ptr<detail::Status> status = spec.started.lock()) {
        status->control().log_late_setup(status->name(), call);
    }
    return spec;
}

}  // namespace

Subscription::Subscription(std::unique_ptr<detail::SubscriptionSpec> spec)
    : spec_(std::move(spec)) {}
Subscription::~Subscription() = default;

Subscription& Subscription::name(std::string_view name) {
    change(*spec_, "name()").settings.name = name;
    return *this;
}

Subscription& Subscription::start_at(Position position) {
    change(*spec_, "start_at()").settings.start = position;
    return *this;
}

Subscription& Subscription::replay(WaitingRetries retries) {
    change(*spec_, "replay()").settings.replay = retries;
    return *this;
}

Subscription& Subscription::skip_damage() {
    change(*spec_, "skip_damage()").settings.skip_damage = true;
    return *this;
}

Subscription& Subscription::max_attempts(std::uint32_t count) {
    change(*spec_, "max_attempts()").settings.policy.max_attempts = count;
    return *this;
}

Subscription& Subscription::dead_letter(std::string_view key) {
    change(*spec_, "dead_letter()").settings.policy.dead_letter_key = key;
    return *this;
}

Subscription& Subscription::backoff(const Backoff& backoff) {
    change(*spec_, "backoff()").settings.policy.backoff = backoff;
    return *this;
}

Subscription& Subscription::out_retry(std::string_view key) {
    change(*spec_, "out_retry()").settings.out_retry_key = key;
    return *this;
}

Subscription& Subscription::retry_in_order() {
    change(*spec_, "retry_in_order()").settings.retries_in_order = true;
    return *this;
}

Subscription& Subscription::timeout(std::chrono::nanoseconds duration) {
    change(*spec_, "timeout()").settings.timeout = detail::saturated(duration);
    return *this;
}

Subscription& Subscription::on_exception(OnFailure action) {
    change(*spec_, "on_exception()").settings.policy.on_exception = action;
    return *this;
}

Subscription& Subscription::on_undecodable(OnFailure action) {
    change(*spec_, "on_undecodable()").settings.policy.on_undecodable = action;
    return *this;
}

Subscription& Subscription::workers(std::size_t count, Ordering ordering) {
    change(*spec_, "workers()").settings.workers = count;
    spec_->settings.ordering = ordering;
    return *this;
}

Subscription& Subscription::rate_limit(std::size_t count, std::chrono::nanoseconds period) {
    change(*spec_, "rate_limit()").settings.rate_limit = {count, detail::saturated(period)};
    return *this;
}

Subscription& Subscription::priority(int priority) {
    change(*spec_, "priority()").settings.priority = priority;
    return *this;
}

Subscription& Subscription::shared() {
    change(*spec_, "shared()").settings.is_shared = true;
    return *this;
}

Subscription& Subscription::batch(std::size_t size, std::chrono::nanoseconds wait) {
    change(*spec_, "batch()").settings.batch_size = size;
    spec_->settings.batch_wait = wait;
    return *this;
}

Subscription& Subscription::max_in_flight(std::size_t messages, std::size_t bytes) {
    change(*spec_, "max_in_flight()").settings.in_flight_messages = messages;
    spec_->settings.in_flight_bytes = bytes;
    return *this;
}

Subscription& Subscription::visibility(Durability visibility) {
    change(*spec_, "visibility()").settings.visibility = visibility;
    return *this;
}

Subscription& Subscription::spin(std::chrono::microseconds duration) {
    change(*spec_, "spin()").settings.spin =
        std::clamp<std::chrono::microseconds>(duration, {}, detail::longest_duration);
    return *this;
}

Subscription& Subscription::use(Middleware middleware) {
    change(*spec_, "use()").layers.single.push_back(std::move(middleware));
    return *this;
}

Subscription& Subscription::use_batch(BatchMiddleware middleware) {
    change(*spec_, "use_batch()").layers.batch.push_back(std::move(middleware));
    return *this;
}

Result<void> Subscription::start() {
    if (const auto host = spec_->host.lock()) return host->start(*spec_);
    spec_->is_stopped = false;
    return {};
}

Result<void> Subscription::stop() {
    if (const auto host = spec_->host.lock()) return host->stop(*spec_);
    spec_->is_stopped = true;
    return {};
}

}  // namespace streamfile
