#include <streamfile/subscription.hpp>

#include "runtime/subscription/plan.hpp"
#include "runtime/subscription/status.hpp"

#include <algorithm>

namespace streamfile {
namespace {

detail::Plan& change(detail::Plan& plan, std::string_view call) {
    if (const std::shared_ptr<detail::Status> status = plan.started.lock()) {
        status->control().log_late_setup(status->name(), call);
    }
    return plan;
}

}  // namespace

Subscription::Subscription(std::unique_ptr<detail::Plan> plan) : plan_(std::move(plan)) {}
Subscription::~Subscription() = default;

Subscription& Subscription::name(std::string_view name) {
    change(*plan_, "name()").settings.name = name;
    return *this;
}

Subscription& Subscription::start_at(Position position) {
    change(*plan_, "start_at()").settings.start = position;
    return *this;
}

Subscription& Subscription::replay(WaitingRetries retries) {
    change(*plan_, "replay()").settings.replay = retries;
    return *this;
}

Subscription& Subscription::skip_damage() {
    change(*plan_, "skip_damage()").settings.skip_damage = true;
    return *this;
}

Subscription& Subscription::max_attempts(std::uint32_t count) {
    change(*plan_, "max_attempts()").settings.policy.max_attempts = count;
    return *this;
}

Subscription& Subscription::dead_letter(std::string_view key) {
    change(*plan_, "dead_letter()").settings.policy.dead_letter_key = key;
    return *this;
}

Subscription& Subscription::backoff(const Backoff& backoff) {
    change(*plan_, "backoff()").settings.policy.backoff = backoff;
    return *this;
}

Subscription& Subscription::out_retry(std::string_view key) {
    change(*plan_, "out_retry()").settings.out_retry_key = key;
    return *this;
}

Subscription& Subscription::on_exception(OnFailure action) {
    change(*plan_, "on_exception()").settings.policy.on_exception = action;
    return *this;
}

Subscription& Subscription::on_undecodable(OnFailure action) {
    change(*plan_, "on_undecodable()").settings.policy.on_undecodable = action;
    return *this;
}

Subscription& Subscription::workers(std::size_t count, Ordering ordering) {
    change(*plan_, "workers()").settings.workers = count;
    plan_->settings.ordering = ordering;
    return *this;
}

Subscription& Subscription::batch(std::size_t size, std::chrono::nanoseconds wait) {
    change(*plan_, "batch()").settings.batch_size = size;
    plan_->settings.batch_wait = wait;
    return *this;
}

Subscription& Subscription::max_in_flight(std::size_t messages, std::size_t bytes) {
    change(*plan_, "max_in_flight()").settings.in_flight_messages = messages;
    plan_->settings.in_flight_bytes = bytes;
    return *this;
}

Subscription& Subscription::visibility(Durability visibility) {
    change(*plan_, "visibility()").settings.visibility = visibility;
    return *this;
}

Subscription& Subscription::spin(std::chrono::microseconds duration) {
    change(*plan_, "spin()").settings.spin =
        std::clamp<std::chrono::microseconds>(duration, {}, std::chrono::years{100});
    return *this;
}

Subscription& Subscription::use(Middleware middleware) {
    change(*plan_, "use()").layers.single.push_back(std::move(middleware));
    return *this;
}

Subscription& Subscription::use_batch(BatchMiddleware middleware) {
    change(*plan_, "use_batch()").layers.batch.push_back(std::move(middleware));
    return *this;
}

}  // namespace streamfile
