#pragma once

#include <cstddef>

/// A call that would exceed one of these limits fails with `ErrorCode::limit_exceeded`, and nothing
/// is written.
namespace streamfile::limits {

/// Keys and app names are made of `A-Z a-z 0-9 . _ -`.
inline constexpr std::size_t key_bytes = 249;
inline constexpr std::size_t subscription_name_bytes = 499;
inline constexpr std::size_t partition_key_bytes = 1024;
inline constexpr std::size_t payload_bytes = std::size_t{64} << 20;
inline constexpr std::size_t header_count = 256;
/// The total size of one record's header names and values.
inline constexpr std::size_t header_bytes = std::size_t{64} << 10;
/// The total size of one commit's payloads, headers and partition keys. Each record counts as at
/// least the size of its key plus 32 bytes. Idempotency keys, changes to values and requirements
/// count too, each with about 32 bytes added.
inline constexpr std::size_t commit_bytes = std::size_t{256} << 20;
/// The keys in use in one file. A file of format 1 takes only 4 million.
inline constexpr std::size_t keys_in_file = 100'000'000;
/// The name of a value, and an idempotency key, are 1 to this many bytes of any kind.
inline constexpr std::size_t value_name_bytes = 1024;
inline constexpr std::size_t idempotency_key_bytes = 1024;
inline constexpr std::size_t value_bytes = std::size_t{1} << 20;
inline constexpr std::size_t json_depth = 512;
/// The most workers of one subscription. Asking for more fails the app's start with
/// `invalid_argument`.
inline constexpr std::size_t workers = 1024;

}  // namespace streamfile::limits
