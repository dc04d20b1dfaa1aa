#include <streamfile/subscription.hpp>

#include "runtime/plan.hpp"

#include <algorithm>

namespace streamfile {

Subscription::Subscription(std::unique_ptr<detail::Plan> plan) : plan_(std::move(plan)) {}
Subscription::~Subscription() = default;

Subscription& Subscription::name(std::string_view name) {
    plan_->settings.name = name;
    return *this;
}

Subscription& Subscription::start_at(Position position) {
    plan_->settings.start = position;
    return *this;
}

Subscription& Subscription::replay(WaitingRetries retries) {
    plan_->settings.replay = retries;
    return *this;
}

Subscription& Subscription::skip_damage() {
    plan_->settings.skip_damage = true;
    return *this;
}

Subscription& Subscription::max_attempts(std::uint32_t count) {
    plan_->settings.policy.max_attempts = count;
    return *this;
}

Subscription& Subscription::dead_letter(std::string_view key) {
    plan_->settings.policy.dead_letter_key = key;
    return *this;
}

Subscription& Subscription::backoff(const Backoff& backoff) {
    plan_->settings.policy.backoff = backoff;
    return *this;
}

Subscription& Subscription::out_retry(std::string_view key) {
    plan_->settings.out_retry_key = key;
    return *this;
}

Subscription& Subscription::on_exception(OnFailure action) {
    plan_->settings.policy.on_exception = action;
    return *this;
}

Subscription& Subscription::on_undecodable(OnFailure action) {
    plan_->settings.policy.on_undecodable = action;
    return *this;
}

Subscription& Subscription::workers(std::size_t count, Ordering ordering) {
    plan_->settings.workers = count;
    plan_->settings.ordering = ordering;
    return *this;
}

Subscription& Subscription::batch(std::size_t size, std::chrono::nanoseconds wait) {
    plan_->settings.batch_size = size;
    plan_->settings.batch_wait = wait;
    return *this;
}

Subscription& Subscription::max_in_flight(std::size_t messages, std::size_t bytes) {
    plan_->settings.in_flight_messages = messages;
    plan_->settings.in_flight_bytes = bytes;
    return *this;
}

Subscription& Subscription::visibility(Durability visibility) {
    plan_->settings.visibility = visibility;
    return *this;
}

Subscription& Subscription::spin(std::chrono::microseconds duration) {
    plan_->settings.spin =
        std::clamp<std::chrono::microseconds>(duration, {}, std::chrono::years{100});
    return *this;
}

Subscription& Subscription::use(Middleware middleware) {
    plan_->layers.single.push_back(std::move(middleware));
    return *this;
}

Subscription& Subscription::use_batch(BatchMiddleware middleware) {
    plan_->layers.batch.push_back(std::move(middleware));
    return *this;
}

}  // namespace streamfile
