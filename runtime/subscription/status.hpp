#pragma once

#include <streamfile/monitoring.hpp>

#include "engine/threads/mutex.hpp"
#include "runtime/tasks/control.hpp"
#include "runtime/tasks/wakeup.hpp"

#include <atomic>
#include <memory>

namespace streamfile::detail {

/// The state and the counters of one subscription, which its source and its dispatcher share.
/// Thread-safe. Every change of state rings the dispatcher's bell.
class Status {
public:
    using Counter = std::atomic<std::uint64_t>;
    struct Counters {
        Counter acked, dropped, retried, dead_lettered, discarded;
        Counter exceptions, undecodable, lost, refused;
        Counter handler_calls, handler_time_ns;
    };

    Status(std::string name, std::shared_ptr<Control> control);

    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] Control& control() const { return *control_; }
    [[nodiscard]] const std::shared_ptr<Wakeup>& wakeup() const { return wakeup_; }
    /// Has changes of state ring a second bell. Only before the app runs.
    void also_notify(std::shared_ptr<Wakeup> wakeup) { second_wakeup_ = std::move(wakeup); }
    [[nodiscard]] Counters& counters() { return counters_; }
    void log(LogLevel level, std::string_view message) const;

    [[nodiscard]] SubscriptionState state() const { return state_; }
    /// Ended or failed, after which the state changes no more.
    [[nodiscard]] bool is_over() const { return state() >= SubscriptionState::ended; }

    void run();
    void pause(const Error& error);
    void end();
    /// Also stops the app, if the error means that the broker takes no more commits.
    void fail(const Error& error);

    /// The error, with the subscription's name in front.
    [[nodiscard]] Error named(const Error& error) const;
    /// All but what the source and the dispatcher know.
    [[nodiscard]] SubscriptionStats stats() const;

private:
    /// Gives the state before.
    SubscriptionState enter(SubscriptionState state, std::optional<Error> error = {});

    std::string name_;
    std::shared_ptr<Control> control_;
    std::shared_ptr<Wakeup> wakeup_ = std::make_shared<Wakeup>();
    std::shared_ptr<Wakeup> second_wakeup_;

    /// Each counter is atomic.
    Counters counters_;

    mutable Mutex mutex_;
    std::atomic<SubscriptionState> state_{SubscriptionState::standby};
    std::optional<Error> error_ SF_GUARDED_BY(mutex_);
};

}  // namespace streamfile::detail
