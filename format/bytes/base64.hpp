#pragma once

#include <optional>
#include <string>
#include <string_view>

// Base64 as in RFC 4648: the standard alphabet, padded, on one line.
namespace streamfile::detail {

void append_base64(std::string& out, std::string_view bytes);
/// Decodes `text`. Returns nothing unless it is exactly what `append_base64` would write.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace streamfile::detail
