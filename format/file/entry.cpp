#include "format/file/entry.hpp"

#include "format/bytes/bytes.hpp"
#include "format/text/name.hpp"

namespace streamfile::detail {

std::string entry_name(Space space, std::string_view name) {
    return std::string(1, static_cast<char>(space)).append(name);
}

std::string describe_name(std::string_view name) {
    return is_in(Space::row, name) ? "key " + quoted(name.substr(1)) : "entry " + quoted(name);
}

std::string pin_name(std::string_view key, std::string_view subscription) {
    return entry_name(Space::pin, key).append(1, '/').append(subscription);
}

Sequence decode_pin(std::string_view value) {
    const auto numbers = decode_numbers<1>(value);
    return numbers ? numbers->front() : 0;
}

std::string encode_floor_change(const FloorChange& change) {
    return encode_numbers(
        {change.floor, change.left.stored_bytes, change.left.lost, change.left.written_off});
}

std::optional<FloorChange> decode_floor_change(std::string_view value) {
    const auto numbers = decode_numbers<4>(value);
    if (!numbers) return std::nullopt;
    const auto [floor, stored_bytes, lost, written_off] = *numbers;
    return FloorChange{floor, {stored_bytes, lost, written_off}};
}

std::string encode_numbers(std::initializer_list<std::uint64_t> numbers) {
    Buffer out;
    for (const std::uint64_t number : numbers) out.varint(number);
    return std::string{out.view()};
}

bool decode_numbers(std::string_view value, std::span<std::uint64_t> numbers) {
    Parser parser{value};
    for (std::uint64_t& number : numbers) number = parser.number();
    return parser.ok();
}

}  // namespace streamfile::detail
