#include "runtime/persistence/start_time.hpp"

#include "format/errors/try.hpp"
#include "format/file/entry.hpp"

namespace streamfile::detail {

std::optional<StartTime> start_time_of(Place place) {
    if (!place.seeks_time()) return std::nullopt;
    return StartTime{place.next, place.not_before};
}

std::string start_time_entry_name(std::string_view subscription) {
    return entry_name(Space::state, "start/").append(subscription);
}

std::string encode(const StartTime& start, const SubscriptionEntry& entry) {
    Buffer out;
    out.fixed(static_cast<std::uint64_t>(entry.id));
    out.varint(entry.serial);
    out.varint(start.first);
    out.fixed(time_bits(start.time));
    return std::string{out.view()};
}

Result<std::optional<StartTime>> load_start_time(const Handle& handle,
                                                 std::string_view subscription,
                                                 const SubscriptionEntry& entry) {
    const std::optional<std::string> value =
        SF_TRY(handle.entry(start_time_entry_name(subscription)));
    if (!value) return std::nullopt;
    Parser parser{*value};
    const SubscriptionId id{parser.fixed<std::uint64_t>()};
    const std::uint64_t serial = parser.varint();
    const StartTime start{parser.number(), time_from_bits(parser.fixed<std::uint64_t>())};
    if (!parser.done()) return malformed_subscription(handle.path(), subscription);
    if (id != entry.id || serial != entry.serial) return std::nullopt;
    return start;
}

}  // namespace streamfile::detail
