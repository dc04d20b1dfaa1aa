#pragma once

#include "runtime/delivery/settlement.hpp"
#include "runtime/pubsub/service/service.hpp"

namespace streamfile::detail::pubsub {

struct Terms {
    /// Of the subscription's dead-letter policy, if it is known to have one.
    std::optional<std::uint32_t> cap;
    std::chrono::nanoseconds max_lease{0};
};

/// A settlement in the only two words that Pub/Sub knows.
struct Response {
    enum class Concern : std::uint8_t {
        none,
        /// The delay is over `max_lease`.
        cannot_wait,
        /// The service does not count the message, or has not forwarded it at the cap.
        not_forwarded,
    };

    /// What it comes to.
    Settlement::Action action = Settlement::Action::ack;
    Answer answer = Answer::ack;
    /// How long the message stays leased before the answer is sent.
    std::chrono::nanoseconds hold{0};
    Concern concern = Concern::none;

    /// False if the message leaves the subscription now: it is acked, or goes to the dead-letter
    /// topic.
    [[nodiscard]] bool comes_again() const {
        return answer == Answer::nack &&
               (action != Settlement::Action::dead_letter || hold.count() > 0);
    }
    bool operator==(const Response&) const = default;
};

/// The whole of the rules for outcomes on Pub/Sub. `counted` is as in `Received`.
Response respond(const Settlement& settlement, std::uint32_t counted, const Terms& terms);

}  // namespace streamfile::detail::pubsub
