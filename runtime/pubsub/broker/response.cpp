#include "runtime/pubsub/broker/response.hpp"

namespace streamfile::detail::pubsub {

Response respond(const Settlement& settlement, std::uint32_t delivery_count,
                 const ResponseLimits& limits) {
    using enum Settlement::Action;
    const bool is_last = limits.cap && delivery_count >= *limits.cap;

    // Only Pub/Sub itself can move a message to the dead-letter topic, which it does when the last
    // allowed delivery is nacked. So to give a message up, nack every delivery up to and including
    // that one. If the subscription has no dead-letter policy, an ack discards the message.
    const auto give_up = [&]() -> Response {
        if (!limits.cap && delivery_count == 0) return {discard, Answer::ack};
        const Settlement::Action action = is_last ? dead_letter : retry;
        if (delivery_count > 0 && delivery_count <= limits.cap.value_or(delivery_count))
            return {action, Answer::nack};
        // Pub/Sub is not forwarding the message to the dead-letter topic: it does not count
        // deliveries, or has made more than the policy allows. The message may then come back for
        // ever, so wait a second before each nack to prevent a busy loop.
        return {action, Answer::nack, std::chrono::seconds{1}, Response::Concern::not_forwarded};
    };

    switch (settlement.action) {
        case ack:
            return {ack, Answer::ack};
        case drop:
            return is_last ? give_up() : Response{drop, Answer::ack};
        case retry:
            if (is_last) return give_up();
            if (settlement.delay <= limits.max_lease)
                return {retry, Answer::nack, settlement.delay};
            return {retry, Answer::nack, {}, Response::Concern::cannot_wait};
        case dead_letter:
        case discard:
            return give_up();
        case abandon:
        case stop:
            break;
    }
    return {settlement.action, Answer::nack};
}

}  // namespace streamfile::detail::pubsub
