#include "tools/text/escape.hpp"

#include "format/errors/assert.hpp"
#include "format/text/text.hpp"
#include "format/text/utf8.hpp"

// This must be format.h and not core.h: Clang 19 cannot link to the `format_to` inside a libfmt
// that GCC has built.
#include <fmt/format.h>
#include <algorithm>
#include <cstdint>
#include <iterator>

namespace streamfile::tools {
namespace {

bool acts_on_display(std::uint32_t code) {
    const bool control = code < 0x20 || (code >= 0x7f && code <= 0x9f);
    const bool separator_or_direction =
        (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return control || separator_or_direction;
}

/// Appends `text`, which must be valid UTF-8. A character that is in `reserved`, or that could
/// control a terminal or disturb the layout of text, is passed to `escape` instead of being copied.
template <class Escape>
void append_escaped(std::string& out, std::string_view text, std::string_view reserved,
                    const Escape& escape) {
    auto copied = text.begin();
    for (auto next = text.begin(); next != text.end();) {
        const auto start = next;
        const std::uint32_t code = utf8::unchecked::next(next);
        if (acts_on_display(code) || std::ranges::find(reserved, *start) != reserved.end()) {
            out += std::string_view{copied, start};
            escape(code);
            copied = next;
        }
    }
    out += std::string_view{copied, text.end()};
}

/// Returns the escape that C and JSON share for a character, or an empty view if there is none.
std::string_view short_escape(std::uint32_t code) {
    switch (code) {
        case '\n':
            return "\\n";
        case '\r':
            return "\\r";
        case '\t':
            return "\\t";
        case '\\':
            return "\\\\";
        case '"':
            return "\\\"";
        default:
            return {};
    }
}

void append_byte_escape(std::string& out, std::uint32_t byte) {
    fmt::format_to(std::back_inserter(out), "\\x{:02x}", byte);
}

void append_character_escape(std::string& out, std::uint32_t code) {
    if (const std::string_view escape = short_escape(code); !escape.empty()) {
        out += escape;
    } else {
        fmt::format_to(std::back_inserter(out), "\\u{:04x}", code);
    }
}

}  // namespace

void append_printable(std::string& out, std::string_view bytes, std::string_view reserved) {
    const auto escape = [&](std::uint32_t code) {
        if (code < 0x80 && short_escape(code).empty()) {
            append_byte_escape(out, code);
        } else {
            append_character_escape(out, code);
        }
    };
    while (true) {
        const std::size_t valid_bytes = detail::utf8_prefix_bytes(bytes);
        append_escaped(out, bytes.substr(0, valid_bytes), reserved, escape);
        if (valid_bytes == bytes.size()) return;
        append_byte_escape(out, static_cast<unsigned char>(bytes[valid_bytes]));
        bytes.remove_prefix(valid_bytes + 1);
    }
}

void append_json_string(std::string& out, std::string_view text) {
    SF_ASSERT(detail::is_utf8(text));
    out += '"';
    append_escaped(out, text, "\"\\",
                   [&](std::uint32_t code) { append_character_escape(out, code); });
    out += '"';
}

}  // namespace streamfile::tools
