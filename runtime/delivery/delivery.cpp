#include "runtime/delivery/delivery.hpp"

#include "runtime/delivery/owned_record.hpp"

#include <fmt/format.h>

namespace streamfile::detail {

Delivery take_over(Delivery& delivery) {
    Delivery taken;
    taken.record = copy_into(taken.storage, delivery.record);
    taken.attempt = delivery.attempt;
    taken.exhausted = delivery.exhausted;
    taken.tag = delivery.tag;
    taken.dispatcher = delivery.dispatcher;
    taken.hold = std::exchange(delivery.hold, std::nullopt);
    taken.is_rerun = delivery.is_rerun;
    taken.outcome = delivery.outcome;
    taken.effects = std::move(delivery.effects);
    return taken;
}

std::string reason_of(const Delivery& delivery) {
    using Kind = Outcome::Kind;
    const Outcome& outcome = delivery.outcome;
    switch (outcome.kind()) {
        case Kind::dead_letter:
            return outcome.reason();
        case Kind::undecodable:
            return fmt::format("undecodable: {}", outcome.reason());
        case Kind::exception:
            return fmt::format("exception: {}", outcome.reason());
        case Kind::crashed:
            return "the process died while handling it";
        case Kind::drop:
            return "dropped on its last attempt";
        default:
            return "max_attempts reached";
    }
}

}  // namespace streamfile::detail
