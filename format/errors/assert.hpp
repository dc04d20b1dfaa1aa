#pragma once

#include <cstdio>
#include <cstdlib>

namespace streamfile::detail {

/// Whether invariants are checked. The Meson option `assertions` sets this for the whole build.
#ifdef STREAMFILE_ASSERTIONS
inline constexpr bool assertions_enabled = true;
#else
inline constexpr bool assertions_enabled = false;
#endif

[[noreturn, gnu::cold]] inline void fail_assertion(const char* condition, const char* file,
                                                   int line) {
    std::fprintf(stderr, "%s:%d: assertion failed: %s\n", file, line, condition);
    std::abort();
}

}  // namespace streamfile::detail

/// States an invariant: something that holds unless this library has a bug. A build with assertions
/// aborts if it does not hold. A release build compiles the condition and never evaluates it.
///
/// Do not assert what a bad file, a failed system call or a user's mistake can make false. Return
/// an error for those.
#define SF_ASSERT(...)                                                                  \
    do {                                                                                \
        if constexpr (::streamfile::detail::assertions_enabled) {                       \
            if (!(__VA_ARGS__)) [[unlikely]]                                            \
                ::streamfile::detail::fail_assertion(#__VA_ARGS__, __FILE__, __LINE__); \
        }                                                                               \
    } while (false)
