#include "runtime/subscription/status.hpp"

#include <fmt/format.h>
#include <array>

namespace streamfile {

std::string_view to_string(SubscriptionState state) {
    constexpr std::array<std::string_view, 5> names{"standby", "running", "paused", "ended",
                                                    "failed"};
    return names.at(static_cast<std::size_t>(state));
}

namespace detail {

using State = SubscriptionState;

Status::Status(std::string name, std::shared_ptr<Control> control)
    : name_(std::move(name)), control_(std::move(control)) {}

void Status::log(LogLevel level, std::string_view message) const {
    control_->log(level, name_, message);
}

void Status::also_notify(std::shared_ptr<Wakeup> wakeup) {
    const Lock lock{mutex_};
    other_wakeups_.push_back(std::move(wakeup));
}

void Status::request_stop() {
    if (stop_.request_stop()) notify();
}

void Status::notify() {
    wakeup_->notify();
    const Lock lock{mutex_};
    for (const std::shared_ptr<Wakeup>& wakeup : other_wakeups_) wakeup->notify();
}

void Status::run() {
    if (state() == State::running) return;
    if (enter(State::running) == State::paused) log(LogLevel::info, "running again");
}

void Status::pause(const Error& error) {
    if (enter(State::paused, named(error)) < State::paused) {
        log(LogLevel::warning, fmt::format("paused, and trying again: {}", error.message));
    }
}

void Status::set_paused_by_operator(bool is_paused) {
    if (is_paused_by_operator_.exchange(is_paused) == is_paused) return;
    log(LogLevel::info, is_paused ? "paused by an operator" : "resumed by an operator");
}

void Status::end() {
    enter(State::ended);
}

void Status::fail(const Error& error) {
    control_->note(named(error));
    if (enter(State::failed, named(error)) != State::failed) {
        log(LogLevel::error, fmt::format("stopped: {}", error.message));
    }
    if (error.code == ErrorCode::outcome_unknown || error.code == ErrorCode::closed) {
        control_->request_stop();
    }
}

Error Status::named(const Error& error) const {
    return {error.code, fmt::format("subscription {}: {}", name_, error.message)};
}

SubscriptionStats Status::stats() const {
    SubscriptionStats stats;
    stats.name = name_;
    stats.acked = counters_.acked;
    stats.dropped = counters_.dropped;
    stats.retried = counters_.retried;
    stats.postponed = counters_.postponed;
    stats.dead_lettered = counters_.dead_lettered;
    stats.discarded = counters_.discarded;
    stats.exceptions = counters_.exceptions;
    stats.undecodable = counters_.undecodable;
    stats.timeouts = counters_.timeouts;
    stats.lost = counters_.lost;
    stats.refused = counters_.refused;
    stats.handler_calls = counters_.handler_calls;
    stats.handler_time = std::chrono::nanoseconds{counters_.handler_time_ns.load()};
    stats.reruns = counters_.reruns;
    const Lock lock{mutex_};
    stats.state = state_ == State::running && is_paused_by_operator_ ? State::paused : state();
    stats.error = error_;
    return stats;
}

State Status::enter(State state, std::optional<Error> error) {
    SF_ASSERT(error.has_value() == (state == State::paused || state == State::failed));
    State before{};
    {
        const Lock lock{mutex_};
        before = state_;
        if (is_over()) return before;
        state_ = state;
        error_ = std::move(error);
    }
    if (before != state) {
        notify();
        if (state >= State::ended) control_->changed();
    }
    return before;
}

}  // namespace detail
}  // namespace streamfile
