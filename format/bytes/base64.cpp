#include "format/bytes/base64.hpp"

#include <boost/beast/core/detail/base64.hpp>

namespace streamfile::detail {

namespace base64 = boost::beast::detail::base64;

void append_base64(std::string& out, std::string_view bytes) {
    const std::size_t start = out.size();
    out.resize(start + base64::encoded_size(bytes.size()));
    base64::encode(out.data() + start, bytes.data(), bytes.size());
}

std::optional<std::string> from_base64(std::string_view text) {
    if (text.size() % 4 != 0) return std::nullopt;
    std::string bytes(base64::decoded_size(text.size()), '\0');
    bytes.resize(base64::decode(bytes.data(), text.data(), text.size()).first);
    // Boost's decoder stops silently at a character that it does not know. Each group of 3 decoded
    // bytes came from 4 valid characters, so only the text after those groups is in question. It
    // must equal the encoding of the bytes that are left over.
    const std::size_t groups = bytes.size() / 3;
    std::string rest;
    append_base64(rest, std::string_view{bytes}.substr(3 * groups));
    if (text.substr(4 * groups) != rest) return std::nullopt;
    return bytes;
}

}  // namespace streamfile::detail
