#pragma once

#include <streamfile/error.hpp>

#include <string>
#include <string_view>

namespace streamfile::detail {

/// Whether the text has a `*`, and so cannot be the name of one key.
inline bool is_pattern(std::string_view text) {
    return text.find('*') != std::string_view::npos;
}

/// Selects keys. In a pattern, `*` stands for any run of characters, even an empty one.
class Pattern {
public:
    /// Fails with `invalid_argument` unless `text` is a key in which `*` may also occur.
    static Result<Pattern> parse(std::string_view text);
    /// The pattern that all keys match.
    Pattern() = default;

    [[nodiscard]] const std::string& text() const { return text_; }
    [[nodiscard]] bool matches(std::string_view key) const;
    /// What every matching key starts with.
    [[nodiscard]] std::string_view prefix() const {
        return std::string_view{text_}.substr(0, text_.find('*'));
    }
    /// Whether the pattern has no `*`, so that only the key `prefix()` matches.
    [[nodiscard]] bool is_key() const { return prefix().size() == text_.size(); }

private:
    explicit Pattern(std::string_view text) : text_(text) {}

    std::string text_ = "*";
};

}  // namespace streamfile::detail
