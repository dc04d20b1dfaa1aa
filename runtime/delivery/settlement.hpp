#pragma once

#include <streamfile/outcome.hpp>
#include <streamfile/subscription.hpp>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace streamfile::detail {

struct RetryPolicy {
    std::optional<std::uint32_t> max_attempts = {};
    std::optional<std::string> dead_letter_key = {};
    std::optional<Backoff> backoff = {};
    OnFailure on_exception = OnFailure::retry;
    OnFailure on_undecodable = OnFailure::dead_letter;
};

/// What is to be done with a delivered message.
struct Settlement {
    enum class Action : std::uint8_t {
        ack,
        drop,
        /// Deliver it again after `delay`.
        retry,
        dead_letter,
        /// Give it up without a dead letter, because the subscription has no dead-letter key.
        discard,
        /// Leave it unsettled.
        abandon,
        /// Leave it unsettled, and stop the subscription.
        stop,
    };

    Action action = Action::ack;
    /// Whether the records that the handler published are written, rather than thrown away.
    bool keeps_published = false;
    /// Whether the message goes back to the front of its lane. That is so for a retry in order, and
    /// for the messages behind one, whose action is `abandon`.
    bool stays_in_lane = false;
    std::chrono::nanoseconds delay{0};
    /// Whether a `retry` costs no attempt.
    bool is_postponed = false;

    [[nodiscard]] bool settles() const {
        return action != Action::abandon && action != Action::stop;
    }
    bool operator==(const Settlement&) const = default;
};

/// If a subscription has no `max_attempts`, only a message's first retries, up to this many, may
/// have a delay of under 1 ms. After that, a delay so short is replaced by the default back-off, so
/// that a message that always fails cannot keep a core busy.
inline constexpr std::uint32_t max_immediate_retries = 5;

/// Turns a handler's outcome into a settlement. This pure function holds all the rules for that.
/// `chance` is a random number in [0, 1), which sets the jitter of a back-off.
Settlement decide(const Outcome& outcome, std::uint32_t attempt, const RetryPolicy& policy,
                  double chance);

}  // namespace streamfile::detail
