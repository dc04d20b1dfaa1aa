#include "format/text/pattern.hpp"

#include "format/errors/try.hpp"
#include "format/text/name.hpp"

#include <algorithm>

namespace streamfile::detail {

Result<Pattern> Pattern::parse(std::string_view text) {
    std::string as_key{text};
    std::ranges::replace(as_key, '*', '_');
    if (is_name(as_key)) return Pattern{text};
    return fail(ErrorCode::invalid_argument,
                "pattern {} is not 1 to {} of the characters A-Z a-z 0-9 . _ - *", quoted(text),
                limits::key_bytes);
}

bool Pattern::matches(std::string_view key) const {
    if (text_ == "*") return true;
    if (is_key()) return key == text_;
    if (!key.starts_with(prefix())) return false;
    key.remove_prefix(prefix().size());
    // Each part between two stars takes its first occurrence, which leaves most for later parts.
    std::string_view rest = std::string_view{text_}.substr(prefix().size() + 1);
    for (std::size_t star = 0; (star = rest.find('*')) != std::string_view::npos;) {
        const std::size_t found = key.find(rest.substr(0, star));
        if (found == std::string_view::npos) return false;
        key.remove_prefix(found + star);
        rest.remove_prefix(star + 1);
    }
    return key.ends_with(rest);
}

}  // namespace streamfile::detail
