#pragma once

#include <streamfile/error.hpp>

#include <fmt/format.h>
#include <type_traits>
#include <utility>

namespace streamfile::detail {

/// Makes an error with a formatted message. It can be returned as any `Result`.
template <class... Args>
[[gnu::cold]] tl::unexpected<Error> fail(ErrorCode code, fmt::format_string<Args...> text,
                                         Args&&... args) {
    return tl::unexpected(Error{code, fmt::format(text, std::forward<Args>(args)...)});
}

template <class T>
T value_of(Result<T>&& result) {
    if constexpr (!std::is_void_v<T>) return *std::move(result);
}

}  // namespace streamfile::detail

/// Evaluates to the value of a `Result`. If the `Result` holds an error, the enclosing function
/// returns that error instead.
#define SF_TRY(...) SF_TRY_AS(SF_JOIN(sf_result_, __COUNTER__), __VA_ARGS__)
#define SF_JOIN(a, b) SF_JOIN_EXPANDED(a, b)
#define SF_JOIN_EXPANDED(a, b) a##b
// NOLINTBEGIN(bugprone-macro-parentheses): `name` is declared here.
#define SF_TRY_AS(name, ...)                                       \
    __extension__({                                                \
        auto name = (__VA_ARGS__);                                 \
        if (!name) [[unlikely]]                                    \
            return ::tl::make_unexpected(std::move(name).error()); \
        ::streamfile::detail::value_of(std::move(name));           \
    })
// NOLINTEND(bugprone-macro-parentheses)
