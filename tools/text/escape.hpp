#pragma once

#include <string>
#include <string_view>

// Escapes stored bytes, so that they cannot act on a terminal or break the syntax around them.
// Control characters, line separators and the marks that reverse the direction of text are always
// escaped.
namespace streamfile::tools {

/// Appends `bytes` as one line of UTF-8. It escapes invalid UTF-8, characters that could control a
/// terminal or disturb the layout of text, and the ASCII characters in `reserved`.
void append_printable(std::string& out, std::string_view bytes, std::string_view reserved = {});

/// Appends `text`, which must be UTF-8, as a JSON string with its quotes.
void append_json_string(std::string& out, std::string_view text);

}  // namespace streamfile::tools
