#pragma once

#include <streamfile/error.hpp>

#include <cstddef>
#include <cstdint>
#include <string_view>

// What counts as text: UTF-8, as editors and shells save it.
namespace streamfile::detail {

inline constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

/// How many bytes at the start are valid UTF-8.
std::size_t utf8_prefix_bytes(std::string_view bytes);

inline bool is_utf8(std::string_view bytes) {
    return utf8_prefix_bytes(bytes) == bytes.size();
}

/// Without Unicode's white space at either end. `text` must be UTF-8.
std::string_view trimmed(std::string_view text);

/// A line of input.
struct Line {
    /// Without the LF.
    std::string_view bytes;
    /// From 1.
    std::uint64_t number = 0;
    /// False for a last line that has no LF.
    bool terminated = true;
};

/// UTF-16 without a byte order mark would pass for UTF-8, but for its NUL bytes.
enum class Nul : std::uint8_t { refused, allowed };

/// The line without what editors put around text, if it is text. An error ends in `other_remedy`.
Result<std::string_view> text_of(const Line& line, std::string_view other_remedy,
                                 Nul nul = Nul::refused);

}  // namespace streamfile::detail
