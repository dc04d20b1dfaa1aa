#pragma once

namespace streamfile::testing {

// The sanitizers are run with Clang.
#ifndef __has_feature
inline constexpr bool is_sanitized = false;
#elif __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
inline constexpr bool is_sanitized = true;
#else
inline constexpr bool is_sanitized = false;
#endif

}  // namespace streamfile::testing
