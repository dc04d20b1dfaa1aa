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
/// Used only on a pipe, where a subscription that reads dead letters sets it on its retry copies. A
/// dead letter's `count` header gives the attempts at the original message, so the subscription
/// ignores it and starts at attempt 1. On a copy with this header, `count` gives the attempts at
/// the dead letter itself, so the subscription counts on from there.
inline constexpr std::string_view retried = "x-dead-letter-retried";

inline constexpr std::array all{count, key, sequence, subscription, reason, retried};
inline constexpr std::size_t max_value_bytes = 2048;

}  // namespace streamfile::detail::runtime_headers
