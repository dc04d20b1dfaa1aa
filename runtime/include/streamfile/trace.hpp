#pragma once

/// @file
/// The history of one message, put together from the records in a file.

#include <streamfile/subscriptions.hpp>

#include <functional>

namespace streamfile {

/// One record of a message.
struct TracedRecord {
    /// The part that a record plays in the history of its message.
    enum class Kind : std::uint8_t { original, retry_copy, dead_letter, redriven_copy };

    Kind kind = Kind::original;
    std::string key;
    Sequence sequence = 0;
    Timestamp timestamp;
    std::optional<Timestamp> deliver_at = {};
    /// The subscription that has retried the message or given it up.
    std::string subscription = {};
    /// How many attempts the message had used up when it was retried or given up.
    std::uint32_t attempts = 0;
    /// For a dead letter, the header that gives the kind of failure.
    std::string reason = {};
    /// For a dead letter, the header that gives the text of the error.
    std::string error = {};
};

/// Where a message stands with one subscription.
struct MessageStanding {
    /// How far the subscription has come with the message.
    enum class State : std::uint8_t {
        /// It is yet to be delivered, or a handler has it.
        unsettled,
        /// It is put off until it is due.
        waiting,
        /// It has become a dead letter, and no redrive has sent it back.
        given_up,
        /// It was acked, dropped, cancelled, passed over or freed unread. The file does not tell
        /// which.
        settled,
    };

    std::string subscription;
    State state = State::settled;
    /// The key of the record that the state is about.
    std::string key;
    /// The sequence of the record that the state is about.
    Sequence sequence = 0;
    /// The details of the wait, if the message is waiting.
    std::optional<WaitingMessage> wait = {};
};

/// What `trace` has found out about a message.
struct Trace {
    /// The message's id, as `MessageId::to_string` gives it.
    std::string id;
    /// The records that the file still holds, in the order in which they were appended.
    std::vector<TracedRecord> records;
    /// The message's standing with each subscription that reads one of the records or the original,
    /// sorted by name.
    std::vector<MessageStanding> standings;
    /// One error message for each stretch of the file that could not be read.
    std::vector<std::string> damage;
};

/// Finds out what has happened to a message. `id` is its `MessageId` as text, or `KEY/SEQUENCE` of
/// any of its records. This reads the whole file, and calls `progress` now and then with how far
/// it has come. It works on a read-only store, and is thread-safe. It fails with
/// `not_found` if the file never had the message.
[[nodiscard]] STREAMFILE_API Result<Trace> trace(
    const Store& store, std::string_view id,
    const std::function<void(std::uint64_t done_records, std::uint64_t total_records)>& progress =
        {});

}  // namespace streamfile
