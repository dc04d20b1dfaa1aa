#pragma once

#include <streamfile/headers.hpp>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string_view>

namespace streamfile {

/// A record's number within its key. The first is 1. On Pub/Sub it is the message's id.
using Sequence = std::uint64_t;

/// Wall-clock time. Within a key it may go backwards.
using Timestamp = std::chrono::sys_time<std::chrono::nanoseconds>;

/// A stored record. It owns nothing: whoever hands it out says how long its views last.
struct Record {
    std::string_view key;
    Sequence sequence = 0;
    Timestamp timestamp;
    HeadersView headers;
    std::string_view payload;
    std::string_view partition_key;
    /// The runtime's own notes on a retry copy or a dead letter. Opaque to programs.
    std::string_view extension;
};

/// A record to append. It owns nothing, and its bytes are copied by the call that takes it. So one
/// that is kept in a variable must not be made of temporaries, such as `Headers{...}`.
struct NewRecord {
    std::string_view key = {};
    std::string_view payload = {};
    HeadersView headers = {};
    /// Records that share one are handled in order by workers that keep partition order.
    std::string_view partition_key = {};
    /// The time of the commit, unless given.
    std::optional<Timestamp> timestamp = {};
};

}  // namespace streamfile
