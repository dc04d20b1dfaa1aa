#pragma once

#include <streamfile/subscription.hpp>

#include "engine/batch/commit.hpp"
#include "runtime/delivery/settlement.hpp"

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace streamfile::detail {

/// The settings of a subscription, as `Subscription` gathers them.
struct Settings {
    std::string key;
    std::optional<std::string> name;
    Position start = Position::beginning();
    std::optional<WaitingRetries> replay;
    bool skip_damage = false;

    RetryPolicy policy;
    std::optional<std::string> out_retry_key;

    std::size_t workers = 1;
    Ordering ordering = Ordering::none;
    std::optional<std::size_t> batch_size;
    std::chrono::nanoseconds batch_wait{0};
    std::optional<std::size_t> in_flight_messages;
    std::size_t in_flight_bytes = std::size_t{64} << 20;

    Durability visibility = Durability::durable;
    std::chrono::microseconds spin{0};
};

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

class Status;

/// The settings, handler and middleware that the user has given one subscription.
struct SubscriptionSpec {
    Settings settings;
    Handlers handlers;
    Layers layers;
    /// Set when the app starts the subscription. Later changes to the spec have no effect.
    std::weak_ptr<Status> started;
};

/// Checks the rules that a spec must meet on every broker. The error does not name the
/// subscription, so the caller should add that.
Result<void> check(const SubscriptionSpec& spec, NameCheck name_check);

}  // namespace streamfile::detail
