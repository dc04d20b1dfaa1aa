#include "runtime/pubsub/broker/response.hpp"

namespace streamfile::detail::pubsub {

Response respond(const Settlement& settlement, std::uint32_t counted, const Terms& terms) {
    using enum Settlement::Action;
    const bool is_last = terms.cap && counted >= *terms.cap;

    // Only the service can dead-letter, and it does so when the last delivery is nacked.
    const auto give_up = [&]() -> Response {
        if (!terms.cap && counted == 0) return {discard, Answer::ack};
        const Settlement::Action action = is_last ? dead_letter : retry;
        if (counted > 0 && counted <= terms.cap.value_or(counted)) return {action, Answer::nack};
        // It may come back for ever, and should not do so at full speed.
        return {action, Answer::nack, std::chrono::seconds{1}, Response::Concern::not_forwarded};
    };

    switch (settlement.action) {
        case ack:
            return {ack, Answer::ack};
        case drop:
            return is_last ? give_up() : Response{drop, Answer::ack};
        case retry:
            if (is_last) return give_up();
            if (settlement.delay <= terms.max_lease) return {retry, Answer::nack, settlement.delay};
            return {retry, Answer::nack, {}, Response::Concern::cannot_wait};
        case dead_letter:
        case discard:
            return give_up();
        case release:
        case stop:
            break;
    }
    return {settlement.action, Answer::nack};
}

}  // namespace streamfile::detail::pubsub
