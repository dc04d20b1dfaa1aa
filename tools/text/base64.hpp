#pragma once

#include <optional>
#include <string>
#include <string_view>

// Base64 as in RFC 4648: the standard alphabet, padded, on one line.
namespace streamfile::tools {

std::string to_base64(std::string_view bytes);
std::optional<std::string> from_base64(std::string_view text);

}  // namespace streamfile::tools
