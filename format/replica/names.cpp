#include "format/replica/names.hpp"

#include "format/bytes/bytes.hpp"
#include "format/bytes/checksum.hpp"

#include <fmt/format.h>
#include <algorithm>
#include <charconv>

namespace streamfile::detail {
namespace {

/// Reads hexadecimal numbers of up to 16 digits, each of which may have a dash after it. It checks
/// nothing, since its callers compare `text` with what they would have written.
template <std::size_t Count>
std::array<std::uint64_t, Count> hexadecimal_fields(std::string_view text) {
    std::array<std::uint64_t, Count> fields{};
    for (std::uint64_t& field : fields) {
        const std::string_view digits = text.substr(0, 16);
        text.remove_prefix(std::from_chars(digits.begin(), digits.end(), field, 16).ptr -
                           digits.begin());
        if (text.starts_with('-')) text.remove_prefix(1);
    }
    return fields;
}

}  // namespace

PieceFields fields_of(const PieceName& piece) {
    return {to_bytes(piece.extent.begin),
            to_bytes(piece.extent.end),
            piece.chain,
            piece.link,
            piece.tag,
            piece.size_bytes,
            static_cast<std::uint64_t>(piece.moments),
            time_bits(piece.first),
            time_bits(piece.last)};
}

PieceName piece_from(const PieceFields& fields) {
    const auto [begin, end, chain, link, tag, size_bytes, moments, first, last] = fields;
    return {{Offset{begin}, Offset{end}},
            static_cast<std::uint32_t>(chain),
            static_cast<std::uint32_t>(link),
            static_cast<std::uint32_t>(tag),
            size_bytes,
            static_cast<Moments>(std::min(moments, static_cast<std::uint64_t>(Moments::all))),
            time_from_bits(first),
            time_from_bits(last)};
}

std::string name_text(const GenerationName& generation) {
    return fmt::format("{:08x}-{:016x}-{:016x}-{}-{:016x}", generation.number,
                       time_bits(generation.start), __builtin_bswap64(generation.origin),
                       id_text(generation.timeline), generation.salt);
}

std::string name_text(const PieceName& piece) {
    const auto [begin, end, chain, link, tag, size_bytes, moments, first, last] = fields_of(piece);
    return fmt::format("{:012x}-{:012x}-{:08x}-{:08x}-{:08x}-{:x}-{:x}-{:x}-{:x}.piece", begin, end,
                       chain, link, tag, size_bytes, moments, first, last);
}

std::string name_text(const GenerationName& generation, const PieceName& piece) {
    return name_text(generation) + '/' + name_text(piece);
}

std::uint32_t link_to(std::string_view name) {
    return static_cast<std::uint32_t>(checksum(name));
}

std::string encode_head(const Head& head) {
    const std::string path = name_text(head.generation, head.piece);
    return fmt::format("{} {:08x}\n", path, link_to(path));
}

std::optional<GenerationName> parse_generation_name(std::string_view text) {
    const auto [number, start, origin, low, high, salt] = hexadecimal_fields<6>(text);
    const GenerationName name{number,
                              time_from_bits(start),
                              __builtin_bswap64(origin),
                              {__builtin_bswap64(low), __builtin_bswap64(high)},
                              salt};
    if (number > max_number || name_text(name) != text) return std::nullopt;
    return name;
}

std::optional<PieceName> parse_piece_name(std::string_view text) {
    const PieceName name = piece_from(hexadecimal_fields<PieceFields{}.size()>(text));
    const auto [begin, end] = name.extent;
    if (begin < first_frame_offset || end < begin || end > Offset{max_number} ||
        name.size_bytes > max_number || name_text(name) != text) {
        return std::nullopt;
    }
    return name;
}

std::optional<Head> decode_head(std::string_view text) {
    const std::string_view path = text.substr(0, text.find(' '));
    const std::size_t slash = path.find('/');
    const auto generation = parse_generation_name(path.substr(0, slash));
    const auto piece = parse_piece_name(path.substr(slash + 1));
    if (!generation || !piece || encode_head({*generation, *piece}) != text) return std::nullopt;
    return Head{*generation, *piece};
}

}  // namespace streamfile::detail
