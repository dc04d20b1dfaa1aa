#pragma once

#include <string>
#include <string_view>

// Escapes stored bytes, so that they cannot act on a terminal or break the syntax around them.
// Control characters, line separators and the marks that reverse the direction of text are always
// escaped.
namespace streamfile::tools {

/// Appends any bytes as one line of UTF-8. The ASCII characters in `reserved` are escaped too.
void append_printable(std::string& out, std::string_view bytes, std::string_view reserved = {});

/// Appends `text`, which must be UTF-8, as a JSON string with its quotes.
void append_json_string(std::string& out, std::string_view text);

}  // namespace streamfile::tools
