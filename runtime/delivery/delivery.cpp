#include "runtime/delivery/delivery.hpp"

#include <fmt/format.h>

namespace streamfile::detail {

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
