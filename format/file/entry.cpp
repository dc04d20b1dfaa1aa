#include "format/file/entry.hpp"

#include "format/bytes/bytes.hpp"
#include "format/text/name.hpp"

namespace streamfile::detail {

std::string entry_name(Space space, std::string_view name) {
    return std::string(1, static_cast<char>(space)).append(name);
}

std::string describe_name(std::string_view name) {
    if (is_in(Space::row, name)) return "key " + quoted(name.substr(1));
    if (is_in(Space::value, name)) return "value " + quoted(name.substr(1));
    if (is_in(Space::idempotency, name)) return "idempotency key " + quoted(name.substr(1));
    return "entry " + quoted(name);
}

std::string pin_name(std::string_view key, std::string_view subscription) {
    return entry_name(Space::pin, key).append(1, '/').append(subscription);
}

std::string pattern_pin_name(std::string_view subscription, std::string_view key) {
    return entry_name(Space::pattern_pin, subscription).append(1, '/').append(key);
}

Sequence decode_pin(std::string_view value) {
    const auto numbers = decode_numbers<1>(value);
    return numbers ? numbers->front() : 0;
}

std::string encode_floor_change(const FloorChange& change) {
    return encode_numbers({change.floor, change.left.stored_bytes, change.left.lost,
                           change.left.written_off}) +
           (change.removes ? encode_numbers({1}) : "");
}

std::optional<FloorChange> decode_floor_change(std::string_view value) {
    Parser parser{value};
    FloorChange change{parser.number(), {parser.number(), parser.number(), parser.number()}};
    change.removes = !parser.empty() && parser.varint() == 1;
    return parser.ok() ? std::optional{change} : std::nullopt;
}

std::string encode_progress(const RetentionProgress& progress) {
    Buffer out;
    out.varint(to_bytes(progress.frame));
    out.varint(progress.is_shrinking ? 1 : 0);
    out.varint(to_bytes(progress.scan_end));
    out.fixed(time_bits(progress.scan_time));
    out.string(progress.scanned_key);
    return std::string{out.view()};
}

RetentionProgress decode_progress(std::string_view value) {
    Parser parser{value};
    RetentionProgress progress;
    progress.frame = std::max(Offset{parser.number()}, first_frame_offset);
    progress.is_shrinking = parser.number(1) == 1;
    progress.scan_end = Offset{parser.number()};
    progress.scan_time = time_from_bits(parser.fixed<std::uint64_t>());
    progress.scanned_key = parser.string();
    return parser.ok() ? progress : RetentionProgress{};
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
