#pragma once

/// @file
/// Functions that change dead letters and subscriptions from outside the apps that run them. They
/// are thread-safe, work while other processes use the file, and return once their changes are
/// durable. Those that take a subscription's name fail with `not_found` if there is none. In a file
/// of format 1, they fail with `conflict` while the subscription runs.

#include <streamfile/error.hpp>
#include <streamfile/export.hpp>
#include <streamfile/position.hpp>
#include <streamfile/store.hpp>

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace streamfile {

/// The counts for one key that has received dead letters.
struct DeadLetterInfo {
    std::string key;
    /// The records that the key holds.
    std::uint64_t records = 0;
    /// How many of the key's records no redrive has read and marked as done. A record that is not a
    /// dead letter is counted until a redrive has skipped it.
    std::uint64_t not_redriven = 0;
};

/// Returns the keys that have received dead letters, sorted. It reads no record, and works on a
/// read-only store.
[[nodiscard]] STREAMFILE_API Result<std::vector<DeadLetterInfo>> dead_letters(const Store& store);

/// A range of sequences that includes both `first` and `last`.
struct SequenceRange {
    Sequence first = 1;
    Sequence last = std::numeric_limits<Sequence>::max();
};

/// Settings of `redrive`.
struct RedriveOptions {
    /// Sends the dead letters to this key, for every subscription that reads it, instead of back to
    /// the subscriptions that gave them up.
    std::optional<std::string> to = {};
    /// Which records of the dead-letter key to redrive, by sequence. An empty list selects all of
    /// them.
    std::vector<SequenceRange> sequences = {};
    /// If set, `redrive` only reports what it would send, and writes nothing. It then works on a
    /// read-only store.
    bool dry_run = false;
    /// Called now and then with how many of the selected records have been read.
    std::function<void(std::uint64_t done_records, std::uint64_t total_records)> progress = {};
    /// If set, a dead letter is sent even if an earlier redrive has already sent it. Use it, for
    /// example, after a redrive to the wrong key.
    bool again = false;
};

/// What `redrive` has sent, and what it has left out.
struct Redriven {
    /// A destination of dead letters, and their number.
    struct Route {
        std::string key;
        /// The subscription that the dead letters are for. Empty if they go to every subscription
        /// of the key.
        std::string subscription;
        std::uint64_t letters = 0;

        bool operator==(const Route&) const = default;
    };

    /// How many dead letters were sent to each destination. This and `stranded` are sorted by key
    /// and subscription.
    std::vector<Route> sent;
    /// Dead letters that were not sent, because their subscription would never get them: it was
    /// removed, it was a replay, or its position is past the end of its key. `RedriveOptions::to`
    /// can still send them.
    std::vector<Route> stranded;
    /// Selected records that an earlier redrive has already sent, or has marked as done without
    /// sending, for example because they are not dead letters.
    std::uint64_t done_before = 0;
    /// Selected records that are not dead letters.
    std::uint64_t other_records = 0;
    /// Selected records that retention has freed, or that damage took and a repair has written off.
    std::uint64_t freed = 0;
    /// One error message for each stretch of the key that could not be read, and was skipped. A
    /// further message is added if damage may have taken the entry that lists which dead letters
    /// were already sent.
    std::vector<std::string> damage;
};

/// Sends back the dead letters that `key` holds now. For each one, it appends a copy to the key
/// that the letter came from, addressed to the subscription that gave the message up. The copy has
/// the same message id, starts again at attempt 1, and has no retry or dead-letter headers. The
/// letter itself stays where it is.
///
/// The copies land in the same commit as an entry that marks their letters as sent. A large redrive
/// makes one such commit for each 240 MiB. So no letter is sent twice, whether calls are repeated,
/// killed, or made at the same time, unless `RedriveOptions::again` asks for that.
[[nodiscard]] STREAMFILE_API Result<Redriven> redrive(Store& store, std::string_view key,
                                                      const RedriveOptions& options = {});

/// What `seek` has done to a subscription.
struct Moved {
    std::string key;
    /// The least sequence that the subscription had not settled. It is 0 for a pattern.
    Sequence from = 0;
    /// The sequence that the subscription reads next. It is 0 for a pattern.
    Sequence to = 0;
    std::uint64_t cancelled_retries = 0;
    /// The number of keys in which the subscription was moved.
    std::uint64_t keys = 0;
};

/// Moves a subscription to `position`, in one commit. The position must lie within what the key
/// holds, or at its end. A waiting retry is cancelled if the move will deliver its message again
/// anyway. Unless the move is backwards, all waiting messages before `position` are cancelled too.
/// The direction is measured from the first message that is neither settled nor waiting, and a move
/// to the oldest record that is kept counts as backwards. Given a time that no record has reached
/// yet, the subscription skips records until one does. Under a pattern, the position applies to
/// each key, as far as that key reaches, and a time cancels the earlier waiting messages only of
/// the keys in which it skips a record.
///
/// An app that runs the subscription discards what its handlers have answered and not committed,
/// waits for those that are running, and goes on from `position`.
///
/// Thousands of keys, or very many waiting messages, take several commits. A running subscription
/// is paused meanwhile. After a failure it stays paused, and only some keys may have moved.
[[nodiscard]] STREAMFILE_API Result<Moved> seek(Store& store, std::string_view subscription,
                                                Position position);

/// Keeps a subscription from calling its handler, in every app and through restarts, until
/// `resume`. Calls that have begun run to their end, and their answers count. Waiting messages go
/// on waiting. The function returns false if the subscription was paused already. The file must
/// have format 2.
[[nodiscard]] STREAMFILE_API Result<bool> pause(Store& store, std::string_view subscription);
/// Lets a paused subscription call its handler again. The function returns false if the
/// subscription was not paused. The file must have format 2.
[[nodiscard]] STREAMFILE_API Result<bool> resume(Store& store, std::string_view subscription);

/// Selects some of a subscription's waiting messages. The default selects all of them.
struct WaitSelection {
    /// Selects only the messages of this key.
    std::optional<std::string> key = {};
    /// Selects only the messages with these sequences. Under a pattern, `key` must be set too. If
    /// none of the messages in one of the ranges waits, the call fails with `not_found` and changes
    /// nothing.
    std::vector<SequenceRange> sequences = {};
};

/// Makes waiting messages due now, and returns their number. Thousands of messages take several
/// commits.
[[nodiscard]] STREAMFILE_API Result<std::uint64_t> hurry_waiting(
    Store& store, std::string_view subscription, const WaitSelection& selection = {});
/// Drops waiting messages, with no dead letter, and returns their number. A lane that has waited
/// for one of them continues. Thousands of messages take several commits.
[[nodiscard]] STREAMFILE_API Result<std::uint64_t> cancel_waiting(
    Store& store, std::string_view subscription, const WaitSelection& selection = {});

/// What `unsubscribe` has removed.
struct Unsubscribed {
    std::string key;
    /// Records of the key that the subscription had not settled.
    std::uint64_t lag = 0;
    std::uint64_t cancelled_retries = 0;
};

/// Removes a subscription with its waiting retries and its pin, in one commit. The pin is what
/// keeps retention from freeing the records that the subscription needs. An app that uses the name
/// again starts a new subscription. A pattern with many keys takes several commits, so after a
/// failure it may still exist, and stand at the oldest record of some keys.
///
/// Fails with `conflict` while the subscription runs.
[[nodiscard]] STREAMFILE_API Result<Unsubscribed> unsubscribe(Store& store,
                                                              std::string_view subscription);

}  // namespace streamfile
