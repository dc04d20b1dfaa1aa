#pragma once

#include <streamfile/subscription.hpp>

#include "engine/batch/commit.hpp"
#include "format/file/key_filter.hpp"
#include "runtime/delivery/settlement.hpp"

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace streamfile::detail {

struct RateLimit {
    std::size_t count = 0;
    std::chrono::nanoseconds period{0};
};

/// The settings of a subscription, as `Subscription` gathers them.
struct Settings {
    /// A key or a pattern.
    std::string key;
    std::optional<std::string> name;
    Position start = Position::beginning();
    std::optional<WaitingRetries> replay;
    bool skip_damage = false;

    RetryPolicy policy;
    std::optional<std::string> out_retry_key;
    bool retries_in_order = false;
    std::optional<std::chrono::nanoseconds> timeout;

    std::size_t workers = 1;
    Ordering ordering = Ordering::none;
    std::optional<RateLimit> rate_limit;
    int priority = 0;
    bool is_shared = false;
    /// How long a member of a shared subscription may stand still before the others take its
    /// messages. In the settings of a running subscription, it is `timeout` unless given.
    std::optional<std::chrono::nanoseconds> stall_timeout;
    /// In the settings of a running subscription, it is set if and only if the handler takes
    /// batches.
    std::optional<std::size_t> batch_size;
    std::chrono::nanoseconds batch_wait{0};
    std::optional<std::size_t> in_flight_messages;
    std::size_t in_flight_bytes = std::size_t{64} << 20;

    Durability visibility = Durability::durable;
    std::chrono::microseconds spin{0};

    /// What a lane is. One worker keeps the order of each key, which `retry_in_order` extends.
    [[nodiscard]] Ordering lane_ordering() const {
        return retries_in_order && ordering == Ordering::none ? Ordering::per_key : ordering;
    }
    /// Whether only one thread at a time reads messages and calls the handler.
    [[nodiscard]] bool has_lone_worker() const { return workers == 1 && !timeout; }
    [[nodiscard]] std::size_t max_in_flight() const;
};

/// The keys that a subscription with these settings reads.
Result<KeyFilter> filter_of(const Settings& settings);

/// A subscription's handler. Exactly one of the two is set.
struct Handlers {
    Handler single;
    BatchHandler batch;
};

/// The middleware for each kind of handler, outermost first.
struct Layers {
    std::vector<Middleware> single;
    std::vector<BatchMiddleware> batch;
};

/// Wraps the handler in its middleware: `layers.single` for a handler of single messages, and
/// `layers.batch` for a batch handler.
Handlers wrap(Handlers handlers, const Layers& layers);

class ConnectionHolder;
class Status;
struct SubscriptionSpec;

/// What starts and stops subscriptions, once their app has started.
class SubscriptionHost {
public:
    virtual ~SubscriptionHost() = default;

    /// These implement `Subscription::start` and `Subscription::stop`.
    virtual Result<void> start(SubscriptionSpec& spec) = 0;
    virtual Result<void> stop(SubscriptionSpec& spec) = 0;
};

/// The settings, handler and middleware that the user has given one subscription.
struct SubscriptionSpec {
    Settings settings;
    Handlers handlers;
    Layers layers;
    /// That of the subscription's broker.
    std::shared_ptr<ConnectionHolder> holder;
    /// Null until the app starts.
    std::weak_ptr<SubscriptionHost> host;
    /// Whether the user has stopped the subscription, and not started it again.
    bool is_stopped = false;
    /// Set while the subscription runs. Changes to the spec then have no effect.
    std::weak_ptr<Status> started;
};

/// Returns the settings with which the subscription runs.
Settings running_settings(const SubscriptionSpec& spec);

/// Checks the rules that a spec must meet on every broker. The error does not name the
/// subscription, so the caller should add that.
Result<void> check(const SubscriptionSpec& spec, NameCheck name_check);

}  // namespace streamfile::detail
