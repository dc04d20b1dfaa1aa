#include "runtime/delivery/delivery.hpp"

#include "format/headers/header_names.hpp"
#include "runtime/delivery/owned_record.hpp"

#include <fmt/format.h>

namespace streamfile::detail {

void Delivery::recycle_effects() {
    effects->records.clear();
    effects->spans.clear();
    effects->elsewhere.clear();
    effects->seek.reset();
    effects->value_steps.clear();
    effects->expects_last = false;
    effects->failure.reset();
    spare_effects = std::move(effects);
}

Delivery copy_of(const Delivery& delivery) {
    Delivery copy;
    copy.record = delivery.record;
    move_bytes_to(copy.storage, copy.record);
    copy.attempt = delivery.attempt;
    copy.exhausted = delivery.exhausted;
    copy.tag = delivery.tag;
    copy.is_suspect = delivery.is_suspect;
    copy.can_be_parked = delivery.can_be_parked;
    copy.dispatcher = delivery.dispatcher;
    return copy;
}

Delivery replace(Delivery& delivery) {
    Delivery taken = copy_of(delivery);
    taken.hold = std::exchange(delivery.hold, std::nullopt);
    taken.mark = std::exchange(delivery.mark, nullptr);
    taken.isolation = std::exchange(delivery.isolation, std::nullopt);
    taken.span = delivery.span;
    return taken;
}

Delivery take_over(Delivery& delivery) {
    Delivery taken = replace(delivery);
    taken.is_rerun = delivery.is_rerun;
    taken.outcome = delivery.outcome;
    taken.effects = std::move(delivery.effects);
    return taken;
}

std::string_view shortened(std::string_view text) {
    constexpr std::size_t most_bytes = runtime_headers::max_value_bytes;
    if (text.size() <= most_bytes) return text;
    std::size_t size = most_bytes;
    while (size > most_bytes - 3 && (text[size] & 0xC0) == 0x80) --size;
    return text.substr(0, size);
}

std::string error_of(const Delivery& delivery) {
    if (delivery.outcome.kind() == Outcome::Kind::crashed) return reason_of(delivery);
    return std::string{shortened(delivery.outcome.reason())};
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
