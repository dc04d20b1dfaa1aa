#pragma once

/// @file
/// Records, both as they are appended and as they are read back.

#include <streamfile/export.hpp>
#include <streamfile/headers.hpp>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string_view>

namespace streamfile {

/// A record's number within its key. The first is 1. On Pub/Sub it is the message's id.
using Sequence = std::uint64_t;

/// A wall-clock time. The timestamps within a key may go backwards.
using Timestamp = std::chrono::sys_time<std::chrono::nanoseconds>;

/// A stored record. It does not own its bytes. The function that returns a record documents how
/// long its views are valid.
struct Record {
    std::string_view key;
    Sequence sequence = 0;
    Timestamp timestamp;
    HeadersView headers;
    std::string_view payload;
    std::string_view partition_key;
    /// What the library stores with a retry copy, a dead letter or a delayed message. Programs
    /// should treat it as opaque.
    std::string_view extension;
};

/// A record to append. It owns nothing: the call that takes it copies its bytes. If you keep one in
/// a variable, do not build it from temporaries such as `Headers{...}`.
struct NewRecord {
    /// The name of the stream to append to.
    std::string_view key = {};
    std::string_view payload = {};
    HeadersView headers = {};
    /// Under `Ordering::per_partition`, records with the same partition key are handled in order.
    std::string_view partition_key = {};
    /// The record's time. If it is not set, the record gets the time of its commit.
    std::optional<Timestamp> timestamp = {};
    /// Makes it safe to send the record again. If a record of the same key has had this idempotency
    /// key within `StoreOptions::idempotency_window`, this one is a repeat: it is not appended, and
    /// is acknowledged with the sequence of the first. The file must have format 2.
    std::string_view idempotency_key = {};
    /// Fails the commit with `conflict` unless this is the key's last sequence, counting the
    /// earlier records of the same commit. The value 0 stands for a key that is not in use. The
    /// condition is not checked for a repeat.
    std::optional<Sequence> expected_last = {};
    /// Delays the message. Readers see the record at once, but subscriptions get it no earlier than
    /// this, and go on with later records meanwhile. The file must have format 2.
    std::optional<Timestamp> deliver_at = {};
};

/// Returns the `NewRecord::deliver_at` that the record was appended with, if it had one.
[[nodiscard]] STREAMFILE_API std::optional<Timestamp> deliver_at(const Record& record);

}  // namespace streamfile
