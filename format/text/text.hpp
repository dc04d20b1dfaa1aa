#pragma once

#include <streamfile/error.hpp>

#include <cstddef>
#include <cstdint>
#include <string_view>

// Checks and trims lines of text. Text is UTF-8, and may have a byte order mark and CRLF line ends.
namespace streamfile::detail {

inline constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

/// Returns the length of the longest prefix that is valid UTF-8.
std::size_t utf8_prefix_bytes(std::string_view bytes);

inline bool is_utf8(std::string_view bytes) {
    return utf8_prefix_bytes(bytes) == bytes.size();
}

/// Returns `text` without Unicode white space at either end. `text` must be valid UTF-8.
std::string_view trimmed(std::string_view text);

/// A line of input.
struct Line {
    /// The line, without its LF.
    std::string_view bytes;
    /// The line number, counted from 1.
    std::uint64_t number = 0;
    /// False for a last line that has no LF.
    bool terminated = true;
};

/// Whether a line may contain NUL. Refusing it catches UTF-16 without a byte order mark, which
/// would otherwise pass for UTF-8.
enum class Nul : std::uint8_t { refused, allowed };

/// Returns the line without a trailing CR and, on the first line, without a byte order mark. Fails
/// if the line is not UTF-8 text. `other_remedy` is the caller's own advice to the user, and is
/// appended to the error's message.
Result<std::string_view> text_of(const Line& line, std::string_view other_remedy,
                                 Nul nul = Nul::refused);

}  // namespace streamfile::detail
