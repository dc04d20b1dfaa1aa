#include "tools/text/base64.hpp"

#include <modp_b64.h>

namespace streamfile::tools {

std::string to_base64(std::string_view bytes) {
    return modp::b64_encode(bytes.data(), bytes.size());
}

std::optional<std::string> from_base64(std::string_view text) {
    std::string bytes = modp::b64_decode(text.data(), text.size());
    if (bytes.empty() && !text.empty()) return std::nullopt;
    return bytes;
}

}  // namespace streamfile::tools
