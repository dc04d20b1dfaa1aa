#include "format/text/name.hpp"

#include "format/errors/try.hpp"

#include <algorithm>
#include <array>

namespace streamfile::detail {
namespace {

constexpr auto name_characters = [] {
    std::array<bool, 256> allowed{};
    for (const char character :
         std::string_view{"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"}) {
        allowed[static_cast<unsigned char>(character)] = true;
    }
    return allowed;
}();

}  // namespace

bool is_name(std::string_view name, std::size_t max_bytes) {
    return !name.empty() && name.size() <= max_bytes &&
           std::ranges::all_of(name, [](unsigned char byte) { return name_characters[byte]; });
}

Result<void> check_name(std::string_view what, std::string_view name, std::size_t max_bytes) {
    if (is_name(name, max_bytes)) return {};
    return fail(name.size() > max_bytes ? ErrorCode::limit_exceeded : ErrorCode::invalid_argument,
                "{} {} is not valid: use 1 to {} of A-Z a-z 0-9 . _ -", what, quoted(name),
                max_bytes);
}

Result<void> check_subscription_name(std::string_view name) {
    std::string plain{name};
    std::ranges::replace(plain, '*', '_');
    if (is_name(plain, limits::subscription_name_bytes)) return {};
    return check_name("name", name, limits::subscription_name_bytes);
}

std::string Quoted::operator()(std::string_view bytes, std::size_t shown_bytes) const {
    std::string text = "\"";
    for (const char byte : bytes.substr(0, shown_bytes)) {
        if (byte == '"' || byte == '\\') text += '\\';
        if (byte >= ' ' && byte <= '~') {
            text += byte;
        } else {
            text += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
        }
    }
    return text + (bytes.size() > shown_bytes ? "\"..." : "\"");
}

std::string printable(std::string_view bytes) {
    const std::string text = quoted(bytes, bytes.size());
    return text.substr(1, text.size() - 2);
}

}  // namespace streamfile::detail
