#pragma once

#include <array>
#include <cstddef>
#include <string_view>

// The headers that the runtime sets. For each of these names, one header with a value of up to
// `max_value_bytes` does not count against a record's limits. So even a record that is at the
// limits can be retried, sent through a pipe and stored again.
namespace streamfile::detail::runtime_headers {

inline constexpr std::string_view count = "x-ruststream-retry-count";
inline constexpr std::string_view key = "x-dead-letter-key";
inline constexpr std::string_view sequence = "x-dead-letter-sequence";
inline constexpr std::string_view subscription = "x-dead-letter-subscription";
inline constexpr std::string_view reason = "x-dead-letter-reason";
inline constexpr std::string_view error = "x-dead-letter-error";
/// Marks a retry copy of a dead letter, and is used only on a pipe. It tells a subscription that
/// reads dead letters what the `count` header means. With this mark, `count` is the attempts at the
/// dead letter itself, and the subscription counts on from there. Without it, `count` is the
/// attempts at the original message, and the subscription starts at attempt 1.
inline constexpr std::string_view retried = "x-dead-letter-retried";

inline constexpr std::array all{count, key, sequence, subscription, reason, error, retried};
inline constexpr std::size_t max_value_bytes = 2048;

}  // namespace streamfile::detail::runtime_headers
