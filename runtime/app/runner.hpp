#pragma once

#include <streamfile/app.hpp>

#include "engine/threads/mutex.hpp"
#include "runtime/broker/connection.hpp"
#include "runtime/dispatch/dispatcher.hpp"
#include "runtime/tasks/poller.hpp"
#include "runtime/tasks/task_threads.hpp"

#include <deque>

namespace streamfile::detail {

/// The brokers, middleware and hooks that the user has added to an app.
struct AppSetup {
    using Hook = std::function<Result<void>()>;

    std::vector<std::unique_ptr<Broker>> brokers;
    Layers layers;
    std::vector<Hook> start_hooks;
    std::vector<Hook> stop_hooks;
};

/// The implementation of `App`. It opens the brokers, creates the tasks, has them driven, and shuts
/// them down.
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

    /// Starts the app. If that fails, the app is left stopped. `extra` is one more task, to be
    /// driven with the app's own.
    Result<void> start(AppEnvironment environment, Drive drive, std::shared_ptr<Task> extra = {});
    [[nodiscard]] const std::vector<std::shared_ptr<Connection>>& connections() const {
        return connections_;
    }
    [[nodiscard]] int descriptor() const { return poller_.descriptor(); }
    Result<std::size_t> poll(std::size_t limit);
    /// Steps every task once, for `Drive::by_caller`.
    Step step(Instant now, std::size_t limit);

    [[nodiscard]] bool finished() const;
    Result<void> wait();
    Result<void> stop();
    /// Detaches the threads whose handlers were still running when `stop` timed out, so that the
    /// destructor does not wait for them.
    void leave_stuck_handlers();

    [[nodiscard]] Result<void> health() const;
    [[nodiscard]] std::vector<SubscriptionStats> stats() const;

private:
    enum class Phase : std::uint8_t { unstarted, starting, running, stopped };

    /// Checks every subscription's settings, and returns the subscriptions' names, broker by broker
    /// and in the order of subscribing.
    Result<std::vector<std::string>> check_specs() const;
    Result<void> open(const AppEnvironment& environment) SF_REQUIRES(lifecycle_mutex_);
    Result<void> subscribe(const AppEnvironment& environment, const Broker& broker,
                           SubscriptionSpec& spec, std::string name) SF_REQUIRES(lifecycle_mutex_);
    Result<void> start_tasks() SF_REQUIRES(lifecycle_mutex_);
    /// Waits for running handlers, abandons the queued messages, runs the stop hooks, and waits for
    /// unsettled tokens. The waits share `shutdown_timeout_`, and apply only to `Drive::threads`.
    void drain() SF_REQUIRES(lifecycle_mutex_);
    /// Joins the tasks' threads, except those of a subscription whose handler has not returned.
    /// Then closes the connections and the dispatchers.
    void close() SF_REQUIRES(lifecycle_mutex_);
    /// Whether the calling thread is in a handler or a hook of this app, where waiting for the app
    /// would deadlock.
    [[nodiscard]] bool is_inside() const;

    // These are constant after construction.
    std::chrono::milliseconds shutdown_timeout_;
    std::shared_ptr<Control> control_;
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
    std::vector<std::shared_ptr<Dispatcher>> dispatchers_;
    /// All of the app's tasks. The dispatchers come first, in the same order as in `dispatchers_`.
    std::vector<std::shared_ptr<Task>> tasks_;

    /// Held through `start`, `stop`, `poll` and `step`, and so while these run hooks and handlers.
    Mutex lifecycle_mutex_;
    std::optional<std::stop_callback<std::function<void()>>> notify_on_stop_
        SF_GUARDED_BY(lifecycle_mutex_);
    /// Opened and polled under `lifecycle_mutex_`. Its descriptor is constant and needs no lock.
    Poller poller_;
    /// With `Drive::threads`, the threads of each task, in the same order as `tasks_`.
    std::deque<TaskThreads> threads_ SF_GUARDED_BY(lifecycle_mutex_);
};

}  // namespace streamfile::detail
