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
        /// Give it up, with nowhere to put it.
        discard,
        /// Leave it unsettled.
        release,
        /// Leave it unsettled, and stop the subscription.
        stop,
    };

    Action action = Action::ack;
    bool keeps_published = false;
    std::chrono::nanoseconds delay{0};

    [[nodiscard]] bool settles() const {
        return action != Action::release && action != Action::stop;
    }
    bool operator==(const Settlement&) const = default;
};

/// With no cap, a message is retried without a wait only so many times.
inline constexpr std::uint32_t free_attempts = 5;

/// The whole of the rules for outcomes. `chance` is random in [0, 1), and used for jitter.
Settlement decide(const Outcome& outcome, std::uint32_t attempt, const RetryPolicy& policy,
                  double chance);

}  // namespace streamfile::detail
