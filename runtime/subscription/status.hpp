#pragma once

#include <streamfile/monitoring.hpp>

#include "engine/threads/mutex.hpp"
#include "runtime/tasks/control.hpp"
#include "runtime/tasks/wakeup.hpp"

#include <atomic>
#include <memory>
#include <vector>

namespace streamfile::detail {

/// The state and the counters of one subscription, which its source and its dispatcher share. Every
/// change of state notifies the dispatcher's wakeup. Thread-safe.
class Status {
public:
    using Counter = std::atomic<std::uint64_t>;
    struct Counters {
        Counter acked, dropped, retried, postponed, dead_lettered, discarded;
        Counter exceptions, undecodable, timeouts, lost, refused;
        Counter handler_calls, handler_time_ns, reruns;
    };

    Status(std::string name, std::shared_ptr<Control> control);

    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] Control& control() const { return *control_; }
    [[nodiscard]] const std::shared_ptr<Wakeup>& wakeup() const { return wakeup_; }
    /// Makes every change of state notify `wakeup`, in addition to the dispatcher's wakeup. So
    /// does a request to stop.
    void also_notify(std::shared_ptr<Wakeup> wakeup);
    [[nodiscard]] Counters& counters() { return counters_; }
    void log(LogLevel level, std::string_view message) const;

    [[nodiscard]] SubscriptionState state() const { return state_; }
    /// Whether the subscription has ended or failed. After that its state never changes.
    [[nodiscard]] bool is_over() const { return state() >= SubscriptionState::ended; }

    /// Whether the subscription takes no more messages.
    [[nodiscard]] bool is_halted() const {
        return stop_.stop_requested() || control_->stopping() || is_over();
    }
    /// Signalled when the subscription, or the whole app, is asked to stop.
    [[nodiscard]] std::stop_token stop_token() const { return stop_.get_token(); }
    void request_stop();

    void run();
    void pause(const Error& error);
    /// Notes whether an operator has paused the subscription. That shows in `stats`, while `state`
    /// stays `running`, since the subscription still commits.
    void set_paused_by_operator(bool is_paused);
    void end();
    /// Stops the subscription with an error. If the code is `outcome_unknown` or `closed`, it also
    /// stops the app, because the broker then takes no more commits.
    void fail(const Error& error);

    /// The error, with the subscription's name in front.
    [[nodiscard]] Error named(const Error& error) const;
    /// The name, the state and the counters. `Dispatcher::stats` fills in the remaining fields.
    [[nodiscard]] SubscriptionStats stats() const;

private:
    /// Changes the state, unless the subscription is over. Returns the previous state.
    SubscriptionState enter(SubscriptionState state, std::optional<Error> error = {});

    void notify();

    // These are constant after construction.
    std::string name_;
    std::shared_ptr<Control> control_;
    std::shared_ptr<Wakeup> wakeup_ = std::make_shared<Wakeup>();
    std::stop_source stop_;

    /// Each counter is atomic.
    Counters counters_;
    std::atomic<bool> is_paused_by_operator_{false};

    mutable Mutex mutex_;
    /// Changes only under `mutex_`, together with `error_`. It is atomic so that `state` needs no
    /// lock.
    std::atomic<SubscriptionState> state_{SubscriptionState::standby};
    std::optional<Error> error_ SF_GUARDED_BY(mutex_);
    std::vector<std::shared_ptr<Wakeup>> other_wakeups_ SF_GUARDED_BY(mutex_);

    /// It is declared last, because it uses the other fields as soon as it exists.
    std::stop_callback<std::function<void()>> on_app_stop_{control_->stop_token(),
                                                           [this] { request_stop(); }};
};

}  // namespace streamfile::detail
