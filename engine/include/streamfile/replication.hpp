#pragma once

/// @file
/// Functions that keep a replica of a file somewhere else, and restore from it.
///
/// A replica is kept in a *place*, which is the path of a folder, or `rclone:REMOTE:PATH` for any
/// storage that the program rclone can reach. Because rclone runs as a child process, the caller
/// must not ignore SIGCHLD, or reap children that it did not start. A replica consists of files
/// that are called *pieces*. A *moment* is the state of the stream file after one commit.

#include <streamfile/error.hpp>
#include <streamfile/export.hpp>
#include <streamfile/inspect.hpp>
#include <streamfile/logging.hpp>
#include <streamfile/record.hpp>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

namespace streamfile {

/// How far a replicator has come.
struct ReplicaStatus {
    /// The time of the newest commit that can be restored, or nothing during the first snapshot.
    std::optional<Timestamp> restorable = {};
    /// How long ago the replica was last known to have every commit. It is 0 if it has them now.
    std::chrono::milliseconds behind{0};
    /// The size of the part of the file that is still to be shipped, holes included.
    std::uint64_t behind_bytes = 0;
    /// What this call has stored in the place, after compression.
    std::uint64_t shipped_bytes = 0;
    /// Why the last attempt failed, if it did. The replicator tries again.
    std::optional<Error> failure = {};
};

/// Settings of `replicate`.
struct ReplicateOptions {
    /// How often new commits are shipped. It must be from 1 ms to 100 years.
    std::chrono::milliseconds interval{1000};
    /// How far back the replica must be able to restore. History that is not needed for any moment
    /// in that period is deleted. If this is not set, nothing is ever deleted. It must be from 0 to
    /// 100 years.
    std::optional<std::chrono::milliseconds> keep = {};
    /// Ships what the file holds now, and returns. Any failure then ends the call.
    bool once = false;
    /// Asks the call to ship the last commits, and to return. It fails with `timeout` if that takes
    /// more than five seconds.
    std::stop_token stop = {};
    /// Called on the caller's thread after each piece and each look at the file, and once a second
    /// during a slow upload. It is not called while the file is idle.
    std::function<void(const ReplicaStatus&)> on_status = {};
    /// Gets a line when the place fails or works again, and when commits were missed. If it is not
    /// set, the lines go to standard error.
    LogSink log = {};
};

/// Follows `file`, and ships its durable commits to `place`, until `options.stop` is signalled. The
/// call blocks, so run it on a thread of its own. It continues from what the place already holds,
/// needs only read permission on the file, and never holds up a writer.
///
/// Once the place has worked, its failures are logged and tried again. The call fails with
/// `conflict` if the place holds the history of another file, with `damaged` if it meets damage in
/// the file, and with `not_found` if the file is deleted or replaced.
[[nodiscard]] STREAMFILE_API Result<void> replicate(const std::filesystem::path& file,
                                                    const std::filesystem::path& place,
                                                    const ReplicateOptions& options = {});

/// Settings of `restore`.
struct RestoreOptions {
    /// Restores the last commit at or before this time, instead of the newest. A backup has only
    /// one moment, and does not take this.
    std::optional<Timestamp> at = {};
    /// Called now and then with how far the restore has come.
    Progress progress = {};
};

/// What `restore` has restored, and the problems that it has met.
struct Restored {
    /// The time of the last commit in the new file. It is not set after a restore from a backup.
    std::optional<Timestamp> moment = {};
    /// A sentence for each reason why the new file may lack later commits that the caller wanted.
    std::vector<std::string> warnings = {};
    /// A sentence for each fault in the replica that did not prevent the restore.
    std::vector<std::string> damage = {};
};

/// Makes a new file from a replica, or from the backup file at `place`. Unlike a plain copy, it
/// starts a new timeline: the records that it has keep their message ids, and new records get ids
/// that were never used. `file` must not exist, appears whole or not at all, and has the newest
/// format.
///
/// Fails with `damaged` if a piece that it needs is missing, cut or changed. The message then names
/// the piece, and a moment that can still be restored. Fails with `not_found` if the place has no
/// moment at or before the one that is asked for.
[[nodiscard]] STREAMFILE_API Result<Restored> restore(const std::filesystem::path& place,
                                                      const std::filesystem::path& file,
                                                      const RestoreOptions& options = {});

/// The moments that a replica can restore.
struct Restorable {
    /// A stretch of time in which every commit can be restored.
    struct Span {
        /// The `FileInfo::id` that the file had then.
        std::string timeline;
        Timestamp first;
        Timestamp last;
    };

    /// The spans, in the order in which they were shipped.
    std::vector<Span> spans;
    /// A sentence for each piece that is missing or cut. The spans leave out what needs such a
    /// piece.
    std::vector<std::string> damage;
};

/// Lists the moments of a replica. It goes by the names and sizes of the pieces, so only a restore
/// finds a piece whose bytes have changed.
[[nodiscard]] STREAMFILE_API Result<Restorable> restorable(const std::filesystem::path& place);

}  // namespace streamfile
