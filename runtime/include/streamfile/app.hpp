#pragma once

/// @file
/// The app, which runs the subscriptions of one or more brokers as a service.

#include <streamfile/broker.hpp>
#include <streamfile/error.hpp>
#include <streamfile/export.hpp>
#include <streamfile/file_broker.hpp>
#include <streamfile/monitoring.hpp>
#include <streamfile/stdio_broker.hpp>

#include <chrono>
#include <concepts>
#include <cstddef>
#include <functional>
#include <limits>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace streamfile {

namespace detail {
class Runner;
class Tracer;
}  // namespace detail

/// Settings of an `App`.
struct AppOptions {
    /// How long shutdown waits for running handlers and for tokens.
    std::chrono::milliseconds shutdown_timeout{10'000};
    /// Receives the app's log lines, including those of its files. Unless it is set, they go to
    /// standard error.
    LogSink log = {};
    /// The most handlers that run at once, over all subscriptions. Those that have timed out do not
    /// count. The app has a few more threads for its own work.
    std::size_t max_threads = std::numeric_limits<std::size_t>::max();
    /// Gets a span for each publish and each delivery. Make one with `opentelemetry_tracer`, from
    /// `<streamfile/opentelemetry.hpp>`. Unless it is set, nothing is traced.
    std::shared_ptr<detail::Tracer> tracer = {};
};

/// A service that owns brokers and runs their subscriptions. Set it up on one thread, then start it
/// once, in one of three ways: `run_main`, `start` or `start_polled`.
///
/// `request_stop`, `finished`, `wait`, `stop`, `health` and `stats` are thread-safe. A setup call
/// after the start has no effect and logs an error, except that `on_stop` still adds its hook. An
/// app that was moved from may only be destroyed.
class STREAMFILE_API App {
public:
    /// Creates an app, whose name is part of the default name of each of its subscriptions.
    explicit App(std::string name, AppOptions options = {});
    App(App&&) noexcept;
    App& operator=(App&&) = delete;
    /// Stops the app, and waits for every running handler, even beyond `shutdown_timeout`.
    ~App();

    /// Takes ownership of a broker. From then on use only the returned reference, which is valid
    /// for as long as the app, even if the app is moved.
    template <std::derived_from<Broker> Kind>
    Kind& broker(Kind broker) {
        auto owned = std::make_unique<Kind>(std::move(broker));
        Kind& kept = *owned;
        add(std::move(owned));
        return kept;
    }

    /// Adds middleware around every handler of single messages. The first added is the outermost.
    App& use(Middleware middleware);
    /// Adds middleware around every batch handler. The first added is the outermost.
    App& use_batch(BatchMiddleware middleware);

    /// Adds a hook that runs after the brokers are open and before any delivery. The hook returns
    /// `void` or `Result<void>`, and an error or an exception fails the start.
    template <std::invocable Function>
    App& on_start(Function hook) {
        return add_start_hook(checked(std::move(hook)));
    }
    /// Adds a hook that runs after the handlers have returned or `shutdown_timeout` has passed,
    /// while publishers and tokens still work. The last hook added runs first. None runs if the
    /// start failed.
    template <std::invocable Function>
    App& on_stop(Function hook) {
        return add_stop_hook(checked(std::move(hook)));
    }

    /// Runs the app as a whole program, and returns the exit status, 0 or 1. It starts the app,
    /// runs it until SIGINT or SIGTERM arrives or `finished` is true, stops it, and logs any error.
    /// It does not wait for handlers that outlast `shutdown_timeout`: their threads are detached,
    /// and end with the process.
    int run_main();

    /// Checks the settings, opens the brokers and starts the app's threads. After a failure, which
    /// names the subscription or the file, nothing runs and the app cannot be started again.
    [[nodiscard]] Result<void> start();

    /// Checks the settings, opens the brokers and starts the app with no threads for handlers. Your
    /// own event loop runs them by calling `poll`. The call returns a descriptor that is readable
    /// whenever `poll` has something to do. The app owns the descriptor.
    [[nodiscard]] Result<int> start_polled();
    /// Runs the work that is due on the calling thread, with up to `limit` deliveries for each
    /// subscription, and returns a count of the work done, such as deliveries, retries fired and
    /// commits. It waits for the disk, but never for messages or time.
    [[nodiscard]] Result<std::size_t> poll(std::size_t limit = 64);

    /// Signals the stop token, and tells the subscriptions to take no more messages. It returns at
    /// once. A message handler may call it, but a signal handler may not.
    void request_stop();
    /// Returns whether only `stop` remains to be called. That is the case when a stop was
    /// requested, an error has stopped the app, or every subscription has ended or failed. A
    /// subscription that was stopped with `Subscription::stop` does not count as ended.
    [[nodiscard]] bool finished() const;
    /// Blocks until `finished` is true, then calls `stop` and returns its result. It is only for an
    /// app that was started with `start`.
    Result<void> wait();
    /// Requests the stop, waits for handlers and tokens, and commits their settlements. It does not
    /// wait for retry delays, nor for the tokens of a polled app. Returns the first error that
    /// stopped the app or a subscription, or `timeout` if handlers outlasted `shutdown_timeout`. Do
    /// not call it from a handler or a hook.
    Result<void> stop();

    /// Checks that the app is working. The call fails with the first of these reasons that applies:
    /// the app is not running, a subscription is paused, has failed or has too many handlers that
    /// hang, or the `Store::health` of one of its files fails. A standby, which waits to take over
    /// from another app, is healthy.
    [[nodiscard]] Result<void> health() const;
    /// Returns the statistics of each subscription, broker by broker and in the order of
    /// subscribing, and then those that were started later. The list is empty before the start.
    [[nodiscard]] std::vector<SubscriptionStats> stats() const;

private:
    friend detail::RuntimeAccess;
    using Hook = std::function<Result<void>()>;

    template <class Function>
    static Hook checked(Function hook) {
        return [function = std::make_shared<Function>(std::move(hook))]() -> Result<void> {
            if constexpr (std::is_void_v<std::invoke_result_t<Function&>>) {
                (*function)();
                return {};
            } else {
                return (*function)();
            }
        };
    }
    void add(std::unique_ptr<Broker> broker);
    App& add_start_hook(Hook hook);
    App& add_stop_hook(Hook hook);

    std::shared_ptr<detail::Runner> runner_;
};

}  // namespace streamfile
