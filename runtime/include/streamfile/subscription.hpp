#pragma once

/// @file
/// The settings of a subscription, such as its retries, workers and middleware.

#include <streamfile/context.hpp>
#include <streamfile/duration.hpp>
#include <streamfile/export.hpp>
#include <streamfile/options.hpp>
#include <streamfile/outcome.hpp>
#include <streamfile/position.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>

namespace streamfile {

namespace detail {
struct SubscriptionSpec;
}

/// A handler together with its codec, as middleware sees it.
using Handler = std::function<Outcome(Context&)>;
/// A batch handler together with its codec, as middleware sees it.
using BatchHandler = std::function<Outcomes(std::span<Context>)>;

/// Runs around each call of a handler, on the handler's thread. It may answer without calling
/// `next`, and sees what `next` throws.
using Middleware = std::function<Outcome(Context&, const Handler& next)>;
/// Runs around each call of a batch handler, as `Middleware` does for single messages.
using BatchMiddleware = std::function<Outcomes(std::span<Context>, const BatchHandler& next)>;

/// How the wait before a retry grows. After attempt n it is `initial` times `factor` to the power
/// of n - 1, but at most `ceiling`. A random fraction of up to `jitter` is then taken off.
struct Backoff {
    /// The wait after the first attempt.
    std::chrono::nanoseconds initial = std::chrono::milliseconds{100};
    /// The longest wait.
    std::chrono::nanoseconds ceiling = std::chrono::minutes{1};
    /// The number by which each further attempt multiplies the wait.
    double factor = 2.0;
    /// The largest fraction of the wait that is taken off at random.
    double jitter = 0.2;
};

/// What becomes of a message whose handler throws, or whose payload does not decode.
enum class OnFailure : std::uint8_t {
    /// Retry it with the subscription's back-off, or with a default one.
    retry,
    /// Send it to the dead-letter key. If there is none, log, count and skip it.
    dead_letter,
    /// Settle it as if the handler had answered `streamfile::drop`.
    drop,
    /// Leave it unsettled, and stop the subscription with an error.
    stop,
};

/// Which messages are kept in order when a subscription has several workers or is shared. The
/// messages that must keep their order form a *lane*. A message that is retried goes to the back of
/// its key, unless the subscription has `retry_in_order`.
enum class Ordering : std::uint8_t {
    /// Messages may be handled in any order.
    none,
    /// A message waits until those before it with its key and its partition key are settled. One
    /// that has no partition key waits for nothing.
    per_partition,
    /// A message waits until those before it in its key are settled.
    per_key,
};

/// What a replay does if it reaches the end while retries are waiting. With `report` it logs their
/// number and ends, and with `wait` it continues until they are settled.
enum class WaitingRetries : std::uint8_t { report, wait };

/// The settings of one subscription, which its broker owns. Set them on one thread, before the
/// subscription starts. They are checked when it starts. docs/subscriptions.md says what differs on
/// brokers other than a file.
class STREAMFILE_API Subscription {
public:
    Subscription(const Subscription&) = delete;
    Subscription& operator=(const Subscription&) = delete;
    ~Subscription();

    /// Sets the name under which the position is stored. The default is `APP.KEY`, made of the name
    /// of the app and the key. If several apps run a subscription of the same name, one is active
    /// and the others stand by, unless it is `shared`.
    Subscription& name(std::string_view name);
    /// Sets where the first run starts, which by default is the beginning. Later runs go on from
    /// the stored position. Given a time that no record has reached yet, the subscription skips
    /// records until one does.
    Subscription& start_at(Position position);
    /// Makes the subscription a replay, which reads the records that are there at its start and
    /// then ends. A replay has no name, stores no position and keeps its retries in memory.
    Subscription& replay(WaitingRetries retries = WaitingRetries::report);
    /// Makes the subscription log, count and skip damaged records. By default, damage stops it with
    /// an error.
    Subscription& skip_damage();

    /// Limits how often one message is delivered, counting the first delivery. By default there is
    /// no limit.
    Subscription& max_attempts(std::uint32_t count);
    /// Sets the key that receives the dead letter of each message that is given up. It requires
    /// `max_attempts`.
    Subscription& dead_letter(std::string_view key);
    /// Sets the wait before a retry. It applies when the handler answers `retry()`, when it throws,
    /// and when a token is destroyed unsettled. Without this setting, a handler that throws gets
    /// the default `Backoff`, while `retry()` and a destroyed token retry at once (only five times,
    /// if there is no `max_attempts`; later retries get the default `Backoff`).
    Subscription& backoff(const Backoff& backoff);
    /// Sends retry copies to another key, where every subscription of that key gets them. Each copy
    /// carries its count of attempts. A `StdioBroker` requires `out_retry` unless it has `loopback`
    /// or the subscription has `retry_in_order`. Pub/Sub and a replay refuse it, because they write
    /// no copies.
    Subscription& out_retry(std::string_view key);
    /// Makes a lane wait for the retry of its message, while other lanes go on. The original is
    /// then delivered again, and no copy is appended. A message that is given up frees its lane.
    /// With one worker and no `Ordering`, each key is a lane. A file must have format 2.
    Subscription& retry_in_order();
    /// Limits the time from the call of the handler until its answer, or that of its token. When
    /// the time is up, the context's stop token is signalled, the attempt fails as if the handler
    /// had answered `retry` with a back-off, and whatever it later answers, publishes or sets is
    /// discarded. The handler's thread cannot be stopped, so it may run beside later calls.
    Subscription& timeout(std::chrono::nanoseconds duration);
    /// Sets the timeout from a duration in any unit.
    template <class Rep, class Period>
    Subscription& timeout(std::chrono::duration<Rep, Period> duration) {
        return timeout(detail::saturated(duration));
    }
    /// Sets what becomes of a message whose handler throws. The default is `OnFailure::retry`.
    Subscription& on_exception(OnFailure action);
    /// Sets what becomes of a message that does not decode. The default is
    /// `OnFailure::dead_letter`.
    Subscription& on_undecodable(OnFailure action);

    /// Runs up to `count` calls of the handler at once, at most 1,024. With one, the default, the
    /// messages of each key are handled in order, unless the subscription is `shared`.
    Subscription& workers(std::size_t count, Ordering ordering = Ordering::none);
    /// Hands at most `count` messages to the handler in any stretch of time as long as `period`.
    /// Retries count too. A batch holds no more than `count`.
    Subscription& rate_limit(std::size_t count, std::chrono::nanoseconds period);
    /// Sets the rate limit with a period in any unit.
    template <class Rep, class Period>
    Subscription& rate_limit(std::size_t count, std::chrono::duration<Rep, Period> period) {
        return rate_limit(count, detail::saturated(period));
    }
    /// Sets the priority, which is 0 by default. When subscriptions have to wait for a thread, the
    /// one with the higher priority goes first. They have to wait once `AppOptions::max_threads` is
    /// reached, while quick handlers keep the cores busy, and in an app without threads. A lasting
    /// backlog at a higher priority then holds back a lower one.
    Subscription& priority(int priority);
    /// Makes the apps that run this subscription divide its messages among them, rather than stand
    /// by. Its `Ordering`, `retry_in_order` and `rate_limit` hold for all of them together, so give
    /// each app the same settings. Without an `Ordering` or `retry_in_order`, no order is kept. The
    /// messages of an app that dies go to the others, and those of an app that is stopped by a
    /// signal go to them after its `timeout`. A file must have format 2, and a handler cannot seek.
    Subscription& shared();
    /// Sets the size of the batches for `Broker::subscribe_batch`. A batch is handed over when it
    /// has `size` messages, or when there is no more to read and its first message has waited for
    /// `wait`. By default, `size` is 100 and there is no wait.
    Subscription& batch(std::size_t size, std::chrono::nanoseconds wait = {});
    /// Sets the size of the batches, with a wait in any unit.
    template <class Rep, class Period>
    Subscription& batch(std::size_t size, std::chrono::duration<Rep, Period> wait) {
        return batch(size, detail::saturated(wait));
    }
    /// Limits the messages and bytes that are read and not yet settled. Reading pauses while either
    /// limit is reached. By default, `bytes` is 64 MiB, and `messages` is 1,024 or two batches for
    /// each worker, whichever is more.
    Subscription& max_in_flight(std::size_t messages, std::size_t bytes = std::size_t{64} << 20);

    /// Sets whether a record is delivered as soon as it is written, or only once it is durable. The
    /// default is `durable`, so that no handler acts on a record that a power cut could take back.
    Subscription& visibility(Durability visibility);
    /// Sets how long a worker that has caught up keeps polling for records before it sleeps. This
    /// lowers latency, and keeps a core busy.
    Subscription& spin(std::chrono::microseconds duration);

    /// Adds middleware for this subscription, which runs inside the middleware of `App::use`. The
    /// first added is the outermost.
    Subscription& use(Middleware middleware);
    /// Adds middleware for this subscription's batch handler, which runs inside the middleware of
    /// `App::use_batch`. The first added is the outermost.
    Subscription& use_batch(BatchMiddleware middleware);

    /// Starts a subscription that was added to a running app, or that was stopped. It checks the
    /// settings as `App::start` does, and a failure does not harm the app. It does nothing if the
    /// subscription is running, or will start with its app. Any thread may call it, even a handler.
    [[nodiscard]] Result<void> start();
    /// Stops this subscription alone, as `App::stop` would. It signals the stop token, waits for
    /// handlers and tokens, commits their settlements, and lets another app take over. Its position
    /// stays stored. Called from a handler or a hook, it returns at once, and the stop is completed
    /// afterwards. Before the app starts, it keeps the subscription from starting with it.
    Result<void> stop();

private:
    friend detail::RuntimeAccess;
    explicit Subscription(std::unique_ptr<detail::SubscriptionSpec> spec);
    std::unique_ptr<detail::SubscriptionSpec> spec_;
};

}  // namespace streamfile
