#include "format/retention_entry.hpp"

#include "format/bytes.hpp"

namespace streamfile::detail {

std::string entry_name(Space space, std::string_view name) {
    return std::string(1, static_cast<char>(space)).append(name);
}

std::string pin_name(std::string_view key, std::string_view owner) {
    return entry_name(Space::pin, key).append(1, '/').append(owner);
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
