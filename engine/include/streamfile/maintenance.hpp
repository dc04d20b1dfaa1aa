#pragma once

/// @file
/// Retention, compaction, backup and repair. These functions are thread-safe, work while other
/// processes read and write, and leave a sound file if the process is killed. They never change a
/// record's sequence. Those that change the file can fail as streamfile::Store::commit does. Those
/// that write a copy fail with `already_exists` if its path is taken.

#include <streamfile/error.hpp>
#include <streamfile/export.hpp>
#include <streamfile/inspect.hpp>
#include <streamfile/reader.hpp>
#include <streamfile/store.hpp>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace streamfile {

/// A policy that says which records may be freed. A record is freed, oldest first, as soon as any
/// one setting allows it. Unless `discard_unread` is set, a record is nevertheless kept while a
/// subscription has not settled it or a waiting retry needs it. The default policy keeps
/// everything.
struct Retention {
    /// A limit on the stored size of the records that the policy covers. When they reach it, the
    /// oldest are freed until they take less than seven eighths of it. While the limit is reached
    /// and subscriptions still need the oldest records, appends fail with `no_space`, but the
    /// commits that subscriptions make to settle messages are still accepted. A commit that would
    /// reach the limit by itself fails with `limit_exceeded`.
    std::optional<std::uint64_t> max_bytes = {};
    /// Frees records whose timestamps are older than this age. The age may be at most 100 years.
    /// In format 2, a record is no younger than its commit. Records that were written together are
    /// freed when the newest of them is old enough.
    std::optional<std::chrono::milliseconds> max_age = {};
    /// Frees the records that every subscription on the key has settled. It frees nothing on a key
    /// without subscriptions.
    bool consumed = false;
    /// Lets `max_bytes` and `max_age` free records that a subscription has not settled. The
    /// subscription is told what it missed.
    bool discard_unread = false;

    bool operator==(const Retention&) const = default;
};

/// All the retention policies that a file holds.
struct RetentionPolicies {
    /// The policy for all keys together, except dead-letter keys and keys with a policy of their
    /// own.
    Retention file;
    /// The policies of single keys, by key.
    std::map<std::string, Retention> keys;
    /// The keys that have received dead letters, sorted.
    std::vector<std::string> dead_letter_keys;
};

/// Returns the retention policies that the file holds. It works on a read-only store.
[[nodiscard]] STREAMFILE_API Result<RetentionPolicies> retention(const Store& store);

/// Stores the file's policy, and applies it. From then on every handle that writes applies it in
/// the background. If the call fails with `outcome_unknown`, the policy may have been stored, but
/// was not fully applied.
[[nodiscard]] STREAMFILE_API Result<void> set_retention(Store& store, const Retention& policy);
/// Stores and applies a policy for one key, which need not exist yet. The file's policy then no
/// longer applies to that key.
[[nodiscard]] STREAMFILE_API Result<void> set_retention(Store& store, std::string_view key,
                                                        const Retention& policy);
/// Removes a key's own policy, and applies the file's policy to that key.
[[nodiscard]] STREAMFILE_API Result<void> clear_retention(Store& store, std::string_view key);

/// Frees all the records that the policies allow to be freed, and returns their space to the file
/// system. It works on a full disk. A waiting message of a subscription that is not running still
/// holds back the records after it, until that subscription runs or `ssctl retain` moves the
/// message aside.
[[nodiscard]] STREAMFILE_API Result<void> apply_retention(Store& store);

/// Settings of `purge` and `remove_key`.
struct PurgeOptions {
    /// Only the records before this position in each key are freed. `remove_key` accepts only the
    /// default.
    Position before = Position::end();
    /// Also frees records that a subscription has not settled. The subscription is told what it
    /// missed, and the waiting messages among them are cancelled.
    bool discard_unread = false;
    /// Only counts what would be freed. This works on a read-only store.
    bool dry_run = false;
};

/// What `purge` or `remove_key` has freed.
struct Purged {
    /// The number of keys that have lost records, or were removed.
    std::uint64_t keys = 0;
    std::uint64_t records = 0;
    std::uint64_t stored_bytes = 0;
    /// The number of waiting messages that `PurgeOptions::discard_unread` has cancelled.
    std::uint64_t cancelled_messages = 0;
};

/// Frees the records of the keys that match `pattern`, whatever their policy. In a pattern, `*`
/// stands for any run of characters. After the next `compact`, their bytes are gone from the file.
///
/// Fails with `conflict`, and frees nothing, if a subscription still needs one of the records. Many
/// keys are purged in several commits, so after any other failure some of them may be purged.
[[nodiscard]] STREAMFILE_API Result<Purged> purge(Store& store, std::string_view pattern,
                                                  const PurgeOptions& options = {});

/// Frees records as `purge` does, and also takes their keys out of use. The keys are no longer
/// listed, and no longer count towards `limits::keys_in_file`. The file still remembers the last
/// sequence of each, so a key that is used again goes on from there. The file must have format 2.
[[nodiscard]] STREAMFILE_API Result<Purged> remove_key(Store& store, std::string_view pattern,
                                                       const PurgeOptions& options = {});

/// Applies retention, and replaces the file with a copy that leaves out the freed records. Open
/// handles move on to the copy. The call needs disk space for the copy, and write permission on the
/// directory. It fails if the file has more than one hard link. It also fails if the file is
/// damaged; use `repair` then. `progress` must not write through `store`.
[[nodiscard]] STREAMFILE_API Result<void> compact(Store& store, const Progress& progress = {});

/// Turns a file of format 1, which release 1.0 creates, into one of the newest format. It rewrites
/// the file as `compact` does, and has the same requirements. Handles of this release carry on, and
/// those of 1.0 fail with `newer_format` from then on. It does nothing to a file that has the
/// newest format.
[[nodiscard]] STREAMFILE_API Result<void> upgrade(Store& store, const Progress& progress = {});

/// Writes a compact copy of the file as it is at one moment, subscriptions and waiting retries
/// included. `copy` must not exist, and appears whole or not at all. The call works on a read-only
/// store, and fails if it meets damage. Space that retention frees during the backup is returned to
/// the file system only afterwards. `restore`, in <streamfile/replication.hpp>, puts a backup back
/// to use.
[[nodiscard]] STREAMFILE_API Result<void> backup(const Store& store,
                                                 const std::filesystem::path& copy,
                                                 const Progress& progress = {});

/// What `repair` has saved, and what it could not.
struct Repaired {
    std::uint64_t saved_records = 0;
    /// The sequences that the copy lacks.
    std::vector<Loss> lost;
    /// The sequences that each key may have lost, if it is not known which keys the damage has hit.
    /// The copy never assigns them to new records.
    std::vector<Loss> perhaps_lost;
    /// The number of lost records whose keys are unknown. They belonged to keys in `perhaps_lost`,
    /// or to keys of which nothing is left.
    std::uint64_t unplaced_records = 0;
    /// The number of lost changes to entries, such as subscriptions' positions and retention
    /// policies. If there are any, subscriptions may get messages again.
    std::uint64_t lost_state_changes = 0;
};

/// Writes a compact copy of the file that leaves out what damage has taken. `copy` must not exist,
/// and appears whole or not at all. The original is never changed, so the store may be read-only.
/// The copy passes `verify`. Its readers report the lost sequences as `freed`, an error that does
/// not stop a subscription as `damaged` does.
[[nodiscard]] STREAMFILE_API Result<Repaired> repair(const Store& store,
                                                     const std::filesystem::path& copy,
                                                     const Progress& progress = {});

}  // namespace streamfile
