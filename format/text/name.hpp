#pragma once

#include <streamfile/error.hpp>
#include <streamfile/limits.hpp>

#include <string>
#include <string_view>

namespace streamfile::detail {

/// Whether `name` is 1 to `max_bytes` of `A-Z a-z 0-9 . _ -`.
bool is_name(std::string_view name, std::size_t max_bytes = limits::key_bytes);

/// The same, with an error that calls the name `what`.
Result<void> check_name(std::string_view what, std::string_view name,
                        std::size_t max_bytes = limits::key_bytes);

/// Any bytes as printable ASCII in quotes, cut short if long: safe in a message or a log line.
/// An object, since a call to a function of this name would find `std::quoted` for a string.
inline constexpr struct Quoted {
    std::string operator()(std::string_view bytes, std::size_t shown_bytes = 200) const;
} quoted;

}  // namespace streamfile::detail
