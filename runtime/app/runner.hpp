#pragma once

#include <streamfile/app.hpp>

#include "engine/threads/mutex.hpp"
#include "runtime/app/subscription_list.hpp"
#include "runtime/broker/connection.hpp"
#include "runtime/tasks/pool.hpp"
#include "runtime/tasks/stop_signals.hpp"

namespace streamfile::detail {

/// The brokers, middleware, tracer and hooks that the user has added to an app.
struct AppSetup {
    using Hook = std::function<Result<void>()>;

    std::vector<std::unique_ptr<Broker>> brokers;
    Layers layers;
    std::shared_ptr<Tracer> tracer;
    std::vector<Hook> start_hooks;
    std::vector<Hook> stop_hooks;
};

/// The implementation of `App`. It opens the brokers, has their tasks and subscriptions stepped,
/// and shuts them down.
class Runner {
public:
    /// Who steps the tasks: threads of the app's own, a host's event loop through `poll`, or a test
    /// through `step`.
    enum class Drive : std::uint8_t { threads, polled, by_caller };

    Runner(std::string name, AppOptions options);
    Runner(const Runner&) = delete;
    Runner& operator=(const Runner&) = delete;
    ~Runner();

    [[nodiscard]] AppSetup& setup() { return setup_; }
    /// Returns the setup, so that the `App` method named `call` can change it. If the app has
    /// already started, this logs an error which says that `call` has no effect.
    AppSetup& setup_for(std::string_view call);
    [[nodiscard]] const std::shared_ptr<Control>& control() const { return control_; }
    [[nodiscard]] bool is_in_forked_child() const { return !process_.is_current(); }

    /// Starts the app. If that fails, the app is left stopped. If `signals` is given, they
    /// stop the app.
    Result<void> start(AppEnvironment environment, Drive drive, StopSignals* signals = nullptr);
    [[nodiscard]] const std::vector<std::shared_ptr<Connection>>& connections() const {
        return connections_;
    }
    [[nodiscard]] Scheduler& scheduler() const { return *scheduler_; }
    [[nodiscard]] int descriptor() const { return scheduler_->descriptor(); }
    Result<std::size_t> poll(std::size_t limit);
    /// Steps each task that has work once, for `Drive::by_caller`.
    Step step(Instant now, std::size_t limit);

    [[nodiscard]] bool finished() const;
    /// Whether a stop has run to its end, or the start has failed.
    [[nodiscard]] bool has_stopped() const { return phase_ == Phase::stopped; }
    Result<void> wait();
    Result<void> stop();
    /// Detaches the threads whose handlers were still running when `stop` timed out, so that the
    /// destructor does not wait for them.
    void leave_stuck_handlers();

    [[nodiscard]] Result<void> health() const;
    [[nodiscard]] std::vector<SubscriptionStats> stats() const;

private:
    enum class Phase : std::uint8_t { unstarted, starting, running, stopped };

    /// The subscriptions of all brokers, broker by broker and in the order of subscribing.
    [[nodiscard]] std::vector<SubscriptionSpec*> specs() const;
    Result<void> open(const AppEnvironment& environment, StopSignals* signals)
        SF_REQUIRES(lifecycle_mutex_);
    /// Waits for running handlers, abandons the queued messages, runs the stop hooks, and waits for
    /// unsettled tokens. The waits share `shutdown_timeout_`, and apply only to `Drive::threads`.
    void drain(const SubscriptionList::Dispatchers& dispatchers) SF_REQUIRES(lifecycle_mutex_);
    /// Ends all tasks, except those of a subscription whose handler has not returned. Then closes
    /// the subscriptions and the connections.
    void close(const SubscriptionList::Dispatchers& dispatchers) SF_REQUIRES(lifecycle_mutex_);
    /// Whether the calling thread is in a handler or a hook of this app, where waiting for the app
    /// would deadlock.
    [[nodiscard]] bool is_inside() const;

    // These are constant after construction.
    std::chrono::milliseconds shutdown_timeout_;
    std::size_t max_threads_;
    std::shared_ptr<Control> control_;
    std::shared_ptr<Scheduler> scheduler_;
    std::shared_ptr<Pool> pool_;
    ProcessStamp process_;

    /// The user fills this in on one thread, before the start. Anything that is added later has no
    /// effect, except for a stop hook.
    AppSetup setup_;

    // These two change only under `lifecycle_mutex_`. They are atomic so that any thread can read
    // them.
    std::atomic<Phase> phase_{Phase::unstarted};
    /// The thread that is in `start`, `stop`, `poll` or `step`, and so may be running a hook or a
    /// handler.
    std::atomic<std::thread::id> caller_{};

    /// Constant once the phase is past `unstarted`.
    Drive drive_ = Drive::threads;

    // These do not change once the phase is past `starting`.
    std::vector<std::shared_ptr<Connection>> connections_;
    std::shared_ptr<SubscriptionList> subscriptions_;

    /// Held through `start`, `stop`, `poll` and `step`, and so while these run hooks and handlers.
    Mutex lifecycle_mutex_;
    std::optional<std::stop_callback<std::function<void()>>> notify_on_stop_
        SF_GUARDED_BY(lifecycle_mutex_);
};

}  // namespace streamfile::detail
