#pragma once

#include <streamfile/subscription.hpp>

#include "engine/commit/commit.hpp"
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

/// A handler of either kind.
struct Handlers {
    Handler single;
    BatchHandler batch;
};

struct Layers {
    std::vector<Middleware> single;
    std::vector<BatchMiddleware> batch;
};

/// Puts the middleware of its kind around a handler.
Handlers wrap(Handlers handlers, const Layers& layers);

class Status;

struct SubscriptionSpec {
    Settings settings;
    Handlers handlers;
    Layers layers;
    /// Set when the app starts the subscription, after which changes to the plan have no effect.
    std::weak_ptr<Status> started;
};

/// What is wrong with a plan on any broker. The message does not name the subscription.
Result<void> check(const SubscriptionSpec& spec, NameCheck name_check);

}  // namespace streamfile::detail
