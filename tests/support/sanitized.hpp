#pragma once

namespace streamfile::testing {

// This project runs the sanitizers only with Clang, so a build by another compiler has none.
#ifdef __clang__
inline constexpr bool is_thread_sanitized = __has_feature(thread_sanitizer);
inline constexpr bool is_sanitized = is_thread_sanitized || __has_feature(address_sanitizer);
#else
inline constexpr bool is_thread_sanitized = false;
inline constexpr bool is_sanitized = false;
#endif

}  // namespace streamfile::testing
