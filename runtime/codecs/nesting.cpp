#include <streamfile/codec.hpp>
#include <streamfile/limits.hpp>

#include "format/bytes/bytes.hpp"
#include "format/errors/try.hpp"

#include <vector>

// These scanners only measure how deeply a value is nested. They leave any other fault in it for
// the real parser to report.
namespace streamfile::detail {
namespace {

bool opens(char byte) {
    return byte == '[' || byte == '{';
}

/// Counts the opening brackets and braces. It works in pieces whose count fits in a byte, so that
/// the compiler can compare and add 16 bytes at once.
std::size_t count_openers(std::string_view text) {
    constexpr std::size_t piece_bytes = 240;
    std::size_t count = 0;
    for (std::size_t at = 0; at < text.size(); at += piece_bytes) {
        std::uint8_t in_piece = 0;
        for (const char byte : text.substr(at, piece_bytes)) {
            in_piece = static_cast<std::uint8_t>(in_piece + (opens(byte) ? 1 : 0));
        }
        count += in_piece;
    }
    return count;
}

bool json_is_shallow(std::string_view text) {
    if (count_openers(text) <= limits::json_depth) return true;
    std::size_t depth = 0;
    bool in_string = false;
    for (std::size_t at = 0; at < text.size(); ++at) {
        const char byte = text[at];
        if (byte == '"') {
            in_string = !in_string;
        } else if (in_string) {
            if (byte == '\\') ++at;
        } else if (opens(byte)) {
            if (++depth > limits::json_depth) return false;
        } else if ((byte == ']' || byte == '}') && depth > 0) {
            --depth;
        }
    }
    return true;
}

/// What the first bytes of a CBOR or MessagePack item say about nesting.
struct Item {
    enum class Kind : std::uint8_t { scalar, container, terminator };
    static constexpr std::uint64_t unbounded = ~std::uint64_t{0};

    Kind kind = Kind::scalar;
    std::uint64_t children = 0;
};

std::uint64_t big_endian(Parser& parser, std::size_t size_bytes) {
    std::uint64_t value = 0;
    for (const char byte : parser.bytes(size_bytes)) {
        value = value << 8 | static_cast<std::uint8_t>(byte);
    }
    return value;
}

Item container(std::uint64_t count, std::uint64_t items_each = 1) {
    return {Item::Kind::container, std::min(count, max_number) * items_each};
}

Item scalar(Parser& parser, std::uint64_t size_bytes) {
    parser.bytes(size_bytes);
    return {};
}

Item cbor_item(Parser& parser) {
    enum Major : std::uint8_t { bytes = 2, text, array, map, tag, simple };
    const auto head = parser.fixed<std::uint8_t>();
    const int major = head >> 5;
    const unsigned extra = head & 31U;
    if (extra == 31) {
        return major == simple ? Item{Item::Kind::terminator}
                               : Item{Item::Kind::container, Item::unbounded};
    }
    const std::uint64_t number = extra < 24 ? extra : big_endian(parser, 1U << (extra & 3));
    if (major == bytes || major == text) return scalar(parser, number);
    if (major == array || major == map) return container(number, major == map ? 2 : 1);
    return major == tag ? container(1) : Item{};
}

Item message_pack_item(Parser& parser) {
    const unsigned head = parser.fixed<std::uint8_t>();
    const auto length = [&](unsigned log2_bytes) { return big_endian(parser, 1U << log2_bytes); };
    if (head < 0x80 || head >= 0xE0) return {};                         // small integers
    if (head < 0x90) return container(head & 15, 2);                    // fixmap
    if (head < 0xA0) return container(head & 15);                       // fixarray
    if (head < 0xC0) return scalar(parser, head & 31);                  // fixstr
    if (head < 0xC4) return {};                                         // nil and booleans
    if (head < 0xC7) return scalar(parser, length(head - 0xC4));        // bin
    if (head < 0xCA) return scalar(parser, length(head - 0xC7) + 1);    // ext
    if (head < 0xD4) return scalar(parser, 1U << (head & 3));           // numbers
    if (head < 0xD9) return scalar(parser, (1U << (head - 0xD4)) + 1);  // fixext
    if (head < 0xDC) return scalar(parser, length(head - 0xD9));        // str
    return container(length(1 + (head & 1)), head < 0xDE ? 1 : 2);      // array and map
}

bool binary_is_shallow(std::string_view bytes, Item (*next_item)(Parser&)) {
    Parser parser{bytes};
    // For each open container, how many items it still holds.
    std::vector<std::uint64_t> open;
    while (!parser.empty()) {
        const Item item = next_item(parser);
        if (!open.empty() && open.back() != Item::unbounded) --open.back();
        if (item.kind == Item::Kind::terminator && !open.empty()) open.pop_back();
        if (item.kind == Item::Kind::container) open.push_back(item.children);
        if (open.size() > limits::json_depth) return false;
        while (!open.empty() && open.back() == 0) open.pop_back();
    }
    return true;
}

}  // namespace

Result<void> check_nesting(Notation notation, std::string_view payload) {
    if (payload.size() <= limits::json_depth) return {};
    const bool is_shallow =
        notation == Notation::json
            ? json_is_shallow(payload)
            : binary_is_shallow(payload,
                                notation == Notation::cbor ? cbor_item : message_pack_item);
    if (is_shallow) return {};
    return fail(ErrorCode::limit_exceeded, "the value is nested deeper than the limit of {}",
                limits::json_depth);
}

}  // namespace streamfile::detail
