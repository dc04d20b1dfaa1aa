#pragma once

/// @file
/// The state and the counters that a running app reports for each subscription.

#include <streamfile/error.hpp>
#include <streamfile/export.hpp>
#include <streamfile/logging.hpp>

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace streamfile {

/// What a subscription is doing.
enum class SubscriptionState : std::uint8_t {
    /// Another app runs a subscription of this name, and this one waits to take over.
    standby,
    /// The subscription delivers messages, or waits for new ones.
    running,
    /// The subscription is held up by an error or by an operator. If there is an error, a commit
    /// has failed, for example on a full disk, or Pub/Sub is out of reach, and the subscription
    /// keeps trying. If there is none, an operator has paused it.
    paused,
    /// The subscription has nothing more to read, as at the end of a replay, or it or its
    /// app was stopped.
    ended,
    /// An error stopped it.
    failed,
};

/// Returns the name of the state, such as "running". The view is valid for ever.
[[nodiscard]] STREAMFILE_API std::string_view to_string(SubscriptionState state);

/// The state and counters of one subscription. The counters start at 0 when the app starts. Each
/// settled delivery is counted in exactly one of `acked`, `dropped`, `retried`, `dead_lettered`,
/// `discarded` and `postponed`.
struct SubscriptionStats {
    /// The subscription's name. A replay has none, and is called `replay:KEY`, then `replay:KEY:2`
    /// and so on.
    std::string name;
    std::string key;
    SubscriptionState state = SubscriptionState::standby;
    /// Why the subscription is paused or has failed.
    std::optional<Error> error;

    std::uint64_t acked = 0;
    std::uint64_t dropped = 0;
    std::uint64_t retried = 0;
    std::uint64_t dead_lettered = 0;
    /// Messages that were given up without a dead letter, because there is no dead-letter key.
    std::uint64_t discarded = 0;

    /// Deliveries whose outcome was `Outcome::Kind::exception`.
    std::uint64_t exceptions = 0;
    /// Deliveries whose payload the codec refused.
    std::uint64_t undecodable = 0;
    /// Records that were skipped because damage or retention took them.
    std::uint64_t lost = 0;
    /// Settlements that Pub/Sub refused, or that came too late to be sent. Their messages may be
    /// delivered again.
    std::uint64_t refused = 0;

    /// Records of the key that the subscription has not settled. On Pub/Sub, only those that have
    /// reached this process count.
    std::uint64_t lag = 0;
    /// Messages that wait for a time: retries, and those that are postponed or delayed.
    std::uint64_t waiting_retries = 0;
    /// Messages that are read and not yet settled, other than those left in the file because their
    /// lane cannot continue. With one worker, and no batches, ordering or timeout, a message counts
    /// only if the handler defers it.
    std::uint64_t in_flight = 0;

    std::uint64_t handler_calls = 0;
    /// The total time in handler calls, including codec and middleware. For calls of under 5
    /// microseconds it is estimated from samples.
    std::chrono::nanoseconds handler_time{0};
    /// Calls of the handler that had to be made again, mostly because a value had changed.
    std::uint64_t reruns = 0;
    /// Deliveries that had no answer within the subscription's `timeout`.
    std::uint64_t timeouts = 0;
    std::uint64_t postponed = 0;
};

}  // namespace streamfile
