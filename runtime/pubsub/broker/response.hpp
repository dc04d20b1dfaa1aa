#pragma once

#include "runtime/delivery/settlement.hpp"
#include "runtime/pubsub/service/service.hpp"

namespace streamfile::detail::pubsub {

/// The limits of a subscription that decide how a settlement can be carried out.
struct ResponseLimits {
    /// The most deliveries that the dead-letter policy allows, if the subscription is known to have
    /// one.
    std::optional<std::uint32_t> cap;
    std::chrono::nanoseconds max_lease{0};
};

/// How a settlement is carried out on Pub/Sub, which knows only ack and nack.
struct Response {
    /// Something to warn the user of.
    enum class Concern : std::uint8_t {
        none,
        /// The retry delay is longer than `max_lease`, so the message is nacked at once.
        cannot_wait,
        /// The message should become a dead letter, but Pub/Sub is not forwarding it to the
        /// dead-letter topic. The sign of this is a delivery count that is missing, or is above
        /// `ResponseLimits::cap`.
        not_forwarded,
    };

    /// What really happens to the message, which may differ from what the settlement asked for.
    Settlement::Action action = Settlement::Action::ack;
    Answer answer = Answer::ack;
    /// How long the message stays leased before the answer is sent.
    std::chrono::nanoseconds hold{0};
    Concern concern = Concern::none;

    /// Whether Pub/Sub will deliver the message again. It will after any nack, unless the nack
    /// sends the message to the dead-letter topic. A `dead_letter` action with a `hold` means that
    /// Pub/Sub is failing to forward the message, so that message does come again.
    [[nodiscard]] bool comes_again() const {
        return answer == Answer::nack &&
               (action != Settlement::Action::dead_letter || hold.count() > 0);
    }
    bool operator==(const Response&) const = default;
};

/// Decides how to carry out a settlement on Pub/Sub. `delivery_count` is the service's count of the
/// message's deliveries, or 0 if it keeps none.
Response respond(const Settlement& settlement, std::uint32_t delivery_count,
                 const ResponseLimits& limits);

}  // namespace streamfile::detail::pubsub
