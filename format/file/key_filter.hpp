#pragma once

#include "format/text/pattern.hpp"

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

namespace streamfile::detail {

/// The keys that a subscription reads: those that match a pattern, but for a few. It is the value
/// of an entry in `Space::pattern`.
struct KeyFilter {
    Pattern pattern;
    std::vector<std::string> excluded = {};

    [[nodiscard]] bool matches(std::string_view key) const {
        return pattern.matches(key) && std::ranges::find(excluded, key) == excluded.end();
    }
};

std::string encode_key_filter(const KeyFilter& filter);
/// A malformed value gives the filter that all keys match, so that it protects them all.
KeyFilter decode_key_filter(std::string_view value);

}  // namespace streamfile::detail
