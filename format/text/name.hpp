#pragma once

#include <streamfile/error.hpp>
#include <streamfile/limits.hpp>

#include <string>
#include <string_view>

namespace streamfile::detail {

/// Whether `name` is 1 to `max_bytes` of `A-Z a-z 0-9 . _ -`.
bool is_name(std::string_view name, std::size_t max_bytes = limits::key_bytes);

/// Fails unless `is_name` holds. `what` is the word that the error uses for the name, such as
/// "key".
Result<void> check_name(std::string_view what, std::string_view name,
                        std::size_t max_bytes = limits::key_bytes);

/// Does `check_name` for the name of a subscription. That may have a `*`, as the default name of a
/// subscription to a pattern does.
Result<void> check_subscription_name(std::string_view name);

/// `quoted(bytes)` returns any bytes as printable ASCII in quotes, truncated if long, so that they
/// are safe in an error or a log line. It is an object and not a function, because for a function,
/// argument-dependent lookup would also find `std::quoted`.
inline constexpr struct Quoted {
    std::string operator()(std::string_view bytes, std::size_t shown_bytes = 200) const;
} quoted;

/// Returns what `quoted` does for all of `bytes`, without the quotes around it.
std::string printable(std::string_view bytes);

}  // namespace streamfile::detail
