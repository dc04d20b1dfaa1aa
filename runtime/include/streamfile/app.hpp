#pragma once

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
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace streamfile {

namespace detail {
class Runner;
}

struct AppOptions {
    /// How long shutdown waits for running handlers and for tokens.
    std::chrono::milliseconds shutdown_timeout{10'000};
    /// Lines go to standard error unless this is set. They include those of the app's files.
    LogSink log = {};
};

/// A service: brokers, their subscriptions, and what runs them. Set it up on one thread, then start
/// it, once, in one of three ways: `run_main`, `start` or `start_polled`. From `request_stop` down,
/// the calls are thread-safe. Setting up after the start has no effect, and logs an error. One that
/// was moved from may only be destroyed.
class STREAMFILE_API App {
public:
    explicit App(std::string name, AppOptions options = {});
    App(App&&) noexcept;
    App& operator=(App&&) = delete;
    /// Stops the app, and waits for handlers that outlasted the timeout of `stop`.
    ~App();

    /// Takes over a broker. Use only the reference that this gives, which is good for as long as
    /// the app, even if that is moved.
    template <std::derived_from<Broker> Kind>
    Kind& broker(Kind broker) {
        auto owned = std::make_unique<Kind>(std::move(broker));
        Kind& kept = *owned;
        add(std::move(owned));
        return kept;
    }

    /// Adds middleware around every handler of its kind. The first added is the outermost.
    App& use(Middleware middleware);
    App& use_batch(BatchMiddleware middleware);

    /// Runs after the brokers are open and before any delivery. It returns `void` or
    /// `Result<void>`, and an error or an exception fails the start.
    template <std::invocable Function>
    App& on_start(Function hook) {
        return add_start_hook(checked(std::move(hook)));
    }
    /// Runs, last added first, after the handlers have returned or `shutdown_timeout` has passed,
    /// while publishers and tokens still work. Does not run if the start failed.
    template <std::invocable Function>
    App& on_stop(Function hook) {
        return add_stop_hook(checked(std::move(hook)));
    }

    /// For a whole program: starts, runs until SIGINT, SIGTERM or `finished`, stops, logs any error
    /// and returns the exit status, 0 or 1. Handlers that outlast the timeout are left behind, to
    /// end with the process.
    int run_main();

    /// Checks the settings, opens the brokers and starts the app's threads. After a failure, which
    /// names the subscription or the file, nothing runs and the app cannot be started again.
    [[nodiscard]] Result<void> start();

    /// The same without threads for handlers, for a host with an event loop of its own. Gives a
    /// descriptor that is readable whenever `poll` has something to do. The app owns it.
    [[nodiscard]] Result<int> start_polled();
    /// Runs what is due on this thread, with up to `limit` deliveries for each subscription, and
    /// says how many things it did. It waits for the disk, but never for messages or time.
    [[nodiscard]] Result<std::size_t> poll(std::size_t limit = 64);

    /// Signals the stop token and ends deliveries. Returns at once; handlers may call it, but a
    /// signal handler may not.
    void request_stop();
    /// Whether all that is left is to call `stop`: it was requested, an error has stopped the app,
    /// or every subscription has ended or failed.
    [[nodiscard]] bool finished() const;
    /// After `start`, blocks until `finished`, and then stops.
    Result<void> wait();
    /// Requests the stop, drains handlers and tokens, and commits. It does not wait for retry
    /// delays, nor for the tokens of a polled app. Gives the first error that stopped the app or a
    /// subscription, or `timeout` if handlers outlasted it. Not for use inside a handler or a hook.
    Result<void> stop();

    /// The first reason why the app is not working: it is not running, a subscription is paused
    /// or has failed, or the `Store::health` of one of its files fails. Replacement by is healthy.
    [[nodiscard]] Result<void> health() const;
    /// In the order of subscribing, broker by broker. Empty before the start.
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
