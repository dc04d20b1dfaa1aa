#pragma once

#include <array>
#include <cstddef>
#include <string_view>

// The headers that the runtime sets. One of each name, with a value of up to `max_value_bytes`,
// does not count against a record's limits, so any record can be retried, piped and stored again.
namespace streamfile::detail::runtime_headers {

inline constexpr std::string_view count = "x-ruststream-retry-count";
inline constexpr std::string_view key = "x-dead-letter-key";
inline constexpr std::string_view sequence = "x-dead-letter-sequence";
inline constexpr std::string_view subscription = "x-dead-letter-subscription";
inline constexpr std::string_view reason = "x-dead-letter-reason";
/// Used only on a pipe. It marks a dead letter whose `count` is that of its own deliveries, and not
/// that of the message that was given up.
inline constexpr std::string_view retried = "x-dead-letter-retried";

inline constexpr std::array all{count, key, sequence, subscription, reason, retried};
inline constexpr std::size_t max_value_bytes = 2048;

}  // namespace streamfile::detail::runtime_headers
