#pragma once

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
using BatchHandler = std::function<Outcomes(std::span<Context>)>;

/// Runs around each call of a handler, on the handler's thread. It may answer without calling
/// `next`, and sees what `next` throws.
using Middleware = std::function<Outcome(Context&, const Handler& next)>;
using BatchMiddleware = std::function<Outcomes(std::span<Context>, const BatchHandler& next)>;

/// How the wait before a retry grows. After attempt n it is `initial` times `factor` to the power
/// of n - 1, but at most `ceiling`. A random fraction of up to `jitter` is then taken off.
struct Backoff {
    std::chrono::nanoseconds initial = std::chrono::milliseconds{100};
    std::chrono::nanoseconds ceiling = std::chrono::minutes{1};
    double factor = 2.0;
    double jitter = 0.2;
};

/// What becomes of a message whose handler throws, or whose payload does not decode.
enum class OnFailure : std::uint8_t {
    /// Retry it with the subscription's back-off, or with a default one.
    retry,
    /// Send it to the dead-letter key. If there is none, log, count and skip it.
    dead_letter,
    drop,
    /// Leave it unsettled, and stop the subscription with an error.
    stop,
};

/// Which messages are kept in order when a subscription has several workers. A message that is
/// retried always goes to the back of the stream.
enum class Ordering : std::uint8_t {
    none,
    /// A message waits until those before it with its partition key are settled. One that has no
    /// partition key waits for nothing.
    per_partition,
};

/// What a replay does if it reaches the end while retries are waiting: `report` logs their number
/// and ends, and `wait` goes on until they are settled.
enum class WaitingRetries : std::uint8_t { report, wait };

/// The settings of one subscription, which its broker owns. Give them on one thread, before the app
/// starts; the start checks them. docs/pipelines.md and docs/pubsub.md say what differs on brokers
/// other than a file.
class STREAMFILE_API Subscription {
public:
    Subscription(const Subscription&) = delete;
    Subscription& operator=(const Subscription&) = delete;
    ~Subscription();

    /// The name under which the position is stored; `<app>.<key>` unless given. If several apps run
    /// a subscription of the same name, one is active and the others stand by.
    Subscription& name(std::string_view name);
    /// Where the first run starts; the beginning unless given. Later runs go on from the stored
    /// position. Given a time that no record has reached yet, the subscription skips records until
    /// one does.
    Subscription& start_at(Position position);
    /// Makes the subscription a replay, which reads the records that are there at its start and
    /// then ends. A replay has no name, stores no position and keeps its retries in memory.
    Subscription& replay(WaitingRetries retries = WaitingRetries::report);
    /// Makes the subscription log, count and skip damaged records. By default, damage stops it with
    /// an error.
    Subscription& skip_damage();

    /// Limits how often one message is delivered, counting the first delivery. There is no limit
    /// unless given.
    Subscription& max_attempts(std::uint32_t count);
    /// The key that receives the dead letter of each message that is given up. Needs
    /// `max_attempts`.
    Subscription& dead_letter(std::string_view key);
    /// Sets the wait before a retry. It applies when the handler answers `retry()`, when it throws,
    /// and when a token is destroyed unsettled. Unless given, a handler that throws gets the
    /// default `Backoff`, while `retry()` and a destroyed token retry at once (only five times, if
    /// there is no `max_attempts`; later retries get the default `Backoff`).
    Subscription& backoff(const Backoff& backoff);
    /// Sends retry copies to another key, where every subscription of that key gets them. Each copy
    /// carries its count of attempts. A `StdioBroker` requires `out_retry` unless it has
    /// `loopback`. Pub/Sub and a replay refuse it, because they write no copies.
    Subscription& out_retry(std::string_view key);
    /// What to do with a message whose handler throws; `retry` unless given.
    Subscription& on_exception(OnFailure action);
    /// What to do with a message that does not decode; `dead_letter` unless given.
    Subscription& on_undecodable(OnFailure action);

    /// Runs the handler on `count` threads, at most 1,024. With one, the default, messages are
    /// handled in order.
    Subscription& workers(std::size_t count, Ordering ordering = Ordering::none);
    /// For `subscribe_batch`: a batch is handed over when it has `size` messages, or when there is
    /// no more to read and its first message has waited for `wait`. Unless given, `size` is 100 and
    /// there is no wait.
    Subscription& batch(std::size_t size, std::chrono::nanoseconds wait = {});
    template <class Rep, class Period>
    Subscription& batch(std::size_t size, std::chrono::duration<Rep, Period> wait) {
        return batch(size, detail::saturated(wait));
    }
    /// Reading pauses while this many messages or bytes are read and not settled. Unless given,
    /// `bytes` is 64 MiB, and `messages` is 1,024 or two batches for each worker, whichever is
    /// more.
    Subscription& max_in_flight(std::size_t messages, std::size_t bytes = std::size_t{64} << 20);

    /// Whether a record is delivered as soon as it is written, or only once it is durable. It is
    /// `durable` unless given, so that no handler acts on a record that a power cut could take
    /// back.
    Subscription& visibility(Durability visibility);
    /// How long a worker that has caught up keeps polling for records before it sleeps. This lowers
    /// latency, and keeps a core busy.
    Subscription& spin(std::chrono::microseconds duration);

    /// Adds middleware for this subscription, which runs inside the middleware of `App::use`. The
    /// first added is the outermost.
    Subscription& use(Middleware middleware);
    Subscription& use_batch(BatchMiddleware middleware);

private:
    friend detail::RuntimeAccess;
    explicit Subscription(std::unique_ptr<detail::SubscriptionSpec> spec);
    std::unique_ptr<detail::SubscriptionSpec> spec_;
};

}  // namespace streamfile
