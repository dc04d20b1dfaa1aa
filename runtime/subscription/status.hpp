#pragma once

#include <streamfile/monitoring.hpp>

#include "engine/threads/mutex.hpp"
#include "runtime/tasks/control.hpp"
#include "runtime/tasks/wakeup.hpp"

#include <atomic>
#include <memory>

namespace streamfile::detail {

/// The state and the counters of one subscription, which its source and its dispatcher share. Every
/// change of state notifies the dispatcher's wakeup. Thread-safe.
class Status {
public:
    using Counter = std::atomic<std::uint64_t>;
    struct Counters {
        Counter acked, dropped, retried, dead_lettered, discarded;
        Counter exceptions, undecodable, lost, refused;
        Counter handler_calls, handler_time_ns, reruns;
    };

    Status(std::string name, std::shared_ptr<Control> control);

    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] Control& control() const { return *control_; }
    [[nodiscard]] const std::shared_ptr<Wakeup>& wakeup() const { return wakeup_; }
    /// Makes every change of state notify `wakeup`, in addition to the dispatcher's wakeup. Call it
    /// only before the app runs.
    void also_notify(std::shared_ptr<Wakeup> wakeup) { second_wakeup_ = std::move(wakeup); }
    [[nodiscard]] Counters& counters() { return counters_; }
    void log(LogLevel level, std::string_view message) const;

    [[nodiscard]] SubscriptionState state() const { return state_; }
    /// Whether the subscription has ended or failed. After that its state never changes.
    [[nodiscard]] bool is_over() const { return state() >= SubscriptionState::ended; }

    void run();
    void pause(const Error& error);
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

    // These are constant once the app runs.
    std::string name_;
    std::shared_ptr<Control> control_;
    std::shared_ptr<Wakeup> wakeup_ = std::make_shared<Wakeup>();
    std::shared_ptr<Wakeup> second_wakeup_;

    /// Each counter is atomic.
    Counters counters_;

    mutable Mutex mutex_;
    /// Changes only under `mutex_`, together with `error_`. It is atomic so that `state` needs no
    /// lock.
    std::atomic<SubscriptionState> state_{SubscriptionState::standby};
    std::optional<Error> error_ SF_GUARDED_BY(mutex_);
};

}  // namespace streamfile::detail
