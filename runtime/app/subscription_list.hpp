#pragma once

#include "engine/threads/mutex.hpp"
#include "runtime/dispatch/dispatcher.hpp"

#include <list>
#include <map>

namespace streamfile::detail {

/// The subscriptions of an app that has started. It starts and stops them, with the app or one by
/// one. As a task, it finishes the stops that handlers have asked for. Thread-safe.
class SubscriptionList final : public SubscriptionHost, public Task {
public:
    using Dispatchers = std::vector<std::shared_ptr<Dispatcher>>;

    struct Parts {
        AppEnvironment environment;
        /// The app's middleware.
        Layers layers;
        /// Whether the calling thread is in a handler or a hook of the app.
        std::function<bool()> is_inside;
        /// Whether handlers and tokens go on while a thread waits for them.
        bool has_pool = false;
    };

    explicit SubscriptionList(Parts parts) : Task({}), parts_(std::move(parts)) {}

    /// Checks the settings of the subscriptions that start with the app, and returns their names.
    Result<std::vector<std::string>> check_first(std::span<SubscriptionSpec* const> specs);
    /// Starts those of them that belong to this broker, and allows later ones.
    Result<void> add_broker(const std::shared_ptr<ConnectionHolder>& holder,
                            std::shared_ptr<Connection> connection,
                            std::span<SubscriptionSpec* const> specs,
                            std::span<const std::string> names);

    Result<void> start(SubscriptionSpec& spec) override;
    Result<void> stop(SubscriptionSpec& spec) override;
    Step step(Instant now, std::size_t limit) override;

    /// Those that have started, and whose own stop, if any, has not finished.
    [[nodiscard]] Dispatchers dispatchers() const;
    /// Whether there are some that nobody has stopped, and all of those have halted.
    [[nodiscard]] bool are_all_halted() const;
    [[nodiscard]] std::vector<SubscriptionStats> stats() const;

    /// Refuses to start or stop any more, and returns the `dispatchers`. The caller stops those.
    Dispatchers close();
    /// Destroys the handlers that were kept for a later start, and logs the subscriptions that have
    /// never run.
    void forget(std::span<SubscriptionSpec* const> specs);

private:
    struct Entry {
        /// Null once its stop has finished. `last_stats` then has its statistics.
        std::shared_ptr<Dispatcher> dispatcher;
        SubscriptionStats last_stats = {};
        /// Set once it is asked to stop: the time at which that waits no longer.
        std::optional<Instant> stop_deadline = {};
    };
    using Entries = std::list<Entry>;

    /// Checks a subscription's settings, and returns its name.
    Result<std::string> check(const SubscriptionSpec& spec) SF_REQUIRES(change_mutex_);
    Result<std::shared_ptr<Dispatcher>> subscribe(SubscriptionSpec& spec, const std::string& name)
        SF_REQUIRES(change_mutex_);
    void run(SubscriptionSpec& spec, const std::shared_ptr<Dispatcher>& dispatcher)
        SF_REQUIRES(change_mutex_);
    /// Closes a subscription that was asked to stop, unless another thread has done so.
    Result<void> finish_stop(const std::shared_ptr<Dispatcher>& dispatcher);

    const Parts parts_;

    /// Held while a subscription starts, or finishes its stop. It is recursive because the log sink
    /// may run meanwhile.
    RecursiveMutex change_mutex_;
    bool is_closed_ SF_GUARDED_BY(change_mutex_) = false;
    std::map<const ConnectionHolder*, std::shared_ptr<Connection>> connections_
        SF_GUARDED_BY(change_mutex_);
    std::map<std::string, int> replays_ SF_GUARDED_BY(change_mutex_);

    mutable Mutex mutex_;
    Entries entries_ SF_GUARDED_BY(mutex_);
    std::map<std::string, Entries::iterator> by_name_ SF_GUARDED_BY(mutex_);
    /// Those whose stop `step` is to finish.
    Dispatchers stopping_ SF_GUARDED_BY(mutex_);
};

/// Reports what a subscription has left unsettled when its stop waits no longer. Handlers that
/// still run are an error, and tokens are logged.
Result<void> check_drained(const Dispatcher& dispatcher, std::chrono::milliseconds timeout);

}  // namespace streamfile::detail
