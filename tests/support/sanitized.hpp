#pragma once

namespace streamfile::testing {

// The sanitizers are run with Clang.
#ifdef __has_feature
inline constexpr bool is_sanitized =
    __has_feature(address_sanitizer) || __has_feature(thread_sanitizer);
#else
inline constexpr bool is_sanitized = false;
#endif

}  // namespace streamfile::testing
