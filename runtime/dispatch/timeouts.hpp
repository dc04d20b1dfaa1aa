#pragma once

#include "engine/threads/mutex.hpp"
#include "runtime/delivery/delivery.hpp"

#include <functional>
#include <list>
#include <stop_token>

namespace streamfile::detail {

/// One call of a handler under a `timeout`, with the tokens that it has taken. Only `Timeouts` uses
/// the fields, except for `stop`.
struct TimedCall {
    /// Signalled when the time is up, or the subscription stops.
    std::stop_source stop;
    std::optional<std::stop_callback<std::function<void()>>> on_subscription_stop;
    Instant deadline;
    /// By `Delivery::index_in_call`. Those that have been answered are null.
    std::vector<Delivery*> messages;
    /// See `Timeouts::begin`.
    std::vector<std::unique_ptr<Delivery>> followers;
    std::size_t unanswered = 0;
    bool is_in_handler = true;
    bool has_expired = false;
    /// Its place in `Timeouts::calls_`, until it is over or has expired.
    std::optional<std::list<std::shared_ptr<TimedCall>>::iterator> place;
};

/// The calls of one subscription's handler that may yet time out. Each message is settled by
/// exactly one party: whoever claims it in time, or else whoever takes it as expired. Thread-safe.
class Timeouts {
public:
    using Batch = std::vector<std::unique_ptr<Delivery>>;

    /// `on_overdue` is told, under a lock, how many handlers are running past their time.
    Timeouts(std::chrono::nanoseconds timeout, std::stop_token subscription_stop,
             std::function<void(std::size_t)> on_overdue)
        : timeout_(timeout),
          subscription_stop_(std::move(subscription_stop)),
          on_overdue_(std::move(on_overdue)) {}

    /// Starts the time for a call. Returns its deadline if no other call's is earlier. `followers`
    /// are the messages that the caller will handle next, and that must not be stuck with it.
    std::optional<Instant> begin(Deliveries deliveries, Batch followers, Instant now);
    /// Notes that the handler has returned, and gives back the followers unless the call has
    /// expired. With `is_late`, the call is due to expire whatever the clock says. Returns whether
    /// the caller is overdue, as it then stays until `end_overdue`.
    bool end(TimedCall& call, bool is_late, Batch& followers);
    void end_overdue();
    /// Does `take_over`, so that the result is the message that may time out.
    void hand_over(Delivery& from, Delivery& to);
    /// Returns whether the caller may settle the message. If not, it has timed out.
    bool claim(Delivery& delivery);

    struct Expired {
        std::stop_source stop;
        /// Copies of its unanswered messages, which have taken over all that those held.
        Batch messages;
        Batch followers;
    };
    /// Takes the first call whose time is up. Otherwise lowers `next` to when it will be.
    std::optional<Expired> take_expired(Instant now, Instant& next);
    [[nodiscard]] std::size_t overdue() const { return overdue_; }

private:
    void drop_if_over(TimedCall& call) SF_REQUIRES(mutex_);

    const std::chrono::nanoseconds timeout_;
    const std::stop_token subscription_stop_;
    const std::function<void(std::size_t)> on_overdue_;
    /// Changes only under `mutex_`.
    std::atomic<std::size_t> overdue_{0};

    Mutex mutex_;
    /// In the order of their deadlines.
    std::list<std::shared_ptr<TimedCall>> calls_ SF_GUARDED_BY(mutex_);
};

}  // namespace streamfile::detail
