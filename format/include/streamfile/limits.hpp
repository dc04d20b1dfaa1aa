#pragma once

/// @file
/// The limits on the sizes of keys, records, commits and values.

#include <cstddef>

/// The library's fixed limits. A call that would exceed one of these limits fails with
/// `ErrorCode::limit_exceeded`, and nothing is written.
namespace streamfile::limits {

/// The maximum length of a key or an app name. Keys and app names are made of `A-Z a-z 0-9 . _ -`.
inline constexpr std::size_t key_bytes = 249;
/// The maximum length of a subscription's name.
inline constexpr std::size_t subscription_name_bytes = 499;
/// The maximum length of a partition key.
inline constexpr std::size_t partition_key_bytes = 1024;
/// The maximum size of one record's payload.
inline constexpr std::size_t payload_bytes = std::size_t{64} << 20;
/// The maximum number of headers in one record.
inline constexpr std::size_t header_count = 256;
/// The maximum total size of one record's header names and values.
inline constexpr std::size_t header_bytes = std::size_t{64} << 10;
/// The maximum total size of one commit's payloads, headers and partition keys. Each record counts
/// as at least the size of its key plus 32 bytes. Idempotency keys, changes to values and
/// requirements count too, each with about 32 bytes added.
inline constexpr std::size_t commit_bytes = std::size_t{256} << 20;
/// The maximum number of keys in use in one file. A file of format 1 takes only 4 million.
inline constexpr std::size_t keys_in_file = 100'000'000;
/// The maximum length of a value's name. A name may hold any bytes, but must not be empty.
inline constexpr std::size_t value_name_bytes = 1024;
/// The maximum length of an idempotency key. It has at least one byte, and may hold any bytes.
inline constexpr std::size_t idempotency_key_bytes = 1024;
/// The maximum size of a value.
inline constexpr std::size_t value_bytes = std::size_t{1} << 20;
/// The deepest nesting that the JSON, CBOR and MessagePack codecs accept.
inline constexpr std::size_t json_depth = 512;
/// The maximum number of workers of one subscription. Asking for more fails the app's start with
/// `invalid_argument`.
inline constexpr std::size_t workers = 1024;

}  // namespace streamfile::limits
