#include "runtime/dispatch/timeouts.hpp"

namespace streamfile::detail {

std::optional<Instant> Timeouts::begin(Deliveries deliveries, Batch followers, Instant now) {
    const auto call = std::make_shared<TimedCall>();
    call->on_subscription_stop.emplace(subscription_stop_,
                                       [stop = call->stop]() mutable { stop.request_stop(); });
    call->followers = std::move(followers);
    call->deadline = after(now, timeout_);
    for (Delivery* delivery : deliveries) {
        delivery->call = call;
        delivery->index_in_call = call->unanswered++;
        call->messages.push_back(delivery);
    }
    const Lock lock{mutex_};
    call->place = calls_.insert(calls_.end(), call);
    return calls_.size() == 1 ? std::optional{call->deadline} : std::nullopt;
}

bool Timeouts::end(TimedCall& call, bool is_late, Batch& followers) {
    const Lock lock{mutex_};
    call.is_in_handler = false;
    followers = std::exchange(call.followers, {});
    if (is_late && call.place) {
        call.deadline = {};
        calls_.splice(calls_.begin(), calls_, *call.place);
    }
    drop_if_over(call);
    return call.has_expired;
}

void Timeouts::end_overdue() {
    const Lock lock{mutex_};
    on_overdue_(--overdue_);
}

void Timeouts::hand_over(Delivery& from, Delivery& to) {
    const Lock lock{mutex_};
    to = take_over(from);
    to.call = from.call;
    to.index_in_call = from.index_in_call;
    if (!to.call->has_expired) to.call->messages.at(to.index_in_call) = &to;
}

bool Timeouts::claim(Delivery& delivery) {
    const Lock lock{mutex_};
    TimedCall& call = *delivery.call;
    if (call.has_expired) return false;
    call.messages.at(delivery.index_in_call) = nullptr;
    --call.unanswered;
    drop_if_over(call);
    return true;
}

void Timeouts::drop_if_over(TimedCall& call) {
    if (!call.place || call.is_in_handler || call.unanswered > 0) return;
    calls_.erase(*call.place);
    call.place.reset();
}

std::optional<Timeouts::Expired> Timeouts::take_expired(Instant now, Instant& next) {
    // The call is destroyed after the mutex is released, since that may wait for a stop callback.
    std::shared_ptr<TimedCall> call;
    const Lock lock{mutex_};
    if (calls_.empty()) return std::nullopt;
    if (calls_.front()->deadline > now) {
        next = std::min(next, calls_.front()->deadline);
        return std::nullopt;
    }
    call = std::move(calls_.front());
    calls_.pop_front();
    call->place.reset();
    call->has_expired = true;
    if (call->is_in_handler) on_overdue_(++overdue_);
    Expired expired{call->stop, {}, std::exchange(call->followers, {})};
    for (Delivery* message : std::exchange(call->messages, {})) {
        if (message != nullptr)
            expired.messages.push_back(std::make_unique<Delivery>(replace(*message)));
    }
    return expired;
}

}  // namespace streamfile::detail
