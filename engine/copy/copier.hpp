#pragma once

#include <streamfile/maintenance.hpp>

#include "engine/copy/block_copier.hpp"
#include "engine/copy/new_file.hpp"
#include "engine/log/live_log.hpp"

namespace streamfile::detail {

/// Copies a log's entries, and its records that are not freed, to a new file, for backup, restore,
/// repair and compaction. Blocks are checked, and copied without being decoded. Its memory does not
/// grow with the number of keys.
///
/// Call `create` and `copy_snapshot`, then `copy_newer` any number of times, and then `finish` and
/// `install`. The destructor removes a copy that was not installed.
class Copier {
public:
    /// Called now and then while blocks are copied. If it returns an error, the copy ends with that
    /// error.
    using OnProgress =
        std::function<Result<void>(std::uint64_t done_bytes, std::uint64_t total_bytes)>;
    /// Wraps a user's callback, which may be empty, in an `OnProgress` that always succeeds.
    static OnProgress reporting_to(Progress progress);

    struct Job {
        std::filesystem::path path;
        CopyRole role = CopyRole::separate;
        /// A repair lists here what was lost. For a backup or a compaction this is null, and damage
        /// makes the copy fail.
        Repaired* repaired = nullptr;
        /// The format of the copy, if it is not to be that of the source.
        std::optional<Format> format = {};
        /// Whether the copy gets an id of its own, as in a restore. It needs format 2 for that.
        bool starts_timeline = false;
    };

    /// `source` is the log to copy, which nothing else may use. No hole may be punched in its file
    /// during the copy.
    Copier(const LiveLog& live, std::shared_ptr<Log> source, Job job);

    /// Creates the temporary file, with the source's header and a new salt.
    Result<void> create();
    /// Copies what the source holds now.
    Result<void> copy_snapshot(const OnProgress& on_progress);
    /// Catches up with the source, and returns the size of its frames that are not yet copied.
    Result<std::uint64_t> bytes_behind();
    /// Repeats in the copy what the source's next frames did. It stops at the end that
    /// `bytes_behind` has found, or with the first frame that it finishes after `deadline`.
    Result<void> copy_newer(Instant deadline, const OnProgress& on_progress);
    /// Does now the slow parts of `finish` for what is copied so far, which are a spill and a sync.
    Result<void> prepare_finish();
    /// Writes a checkpoint, and syncs. The copy is then a complete file.
    Result<void> finish();
    /// Renames the temporary file to the job's path, and syncs the directory.
    Result<void> install() { return copy_.install(); }

private:
    /// Calls `visit` with the row of each key that was ever used. Damage makes it fail, unless this
    /// is a repair, which notes in `lost_rows_` which keys it may have taken.
    Result<void> for_each_row(const std::function<Result<void>(const KeyRow&)>& visit);
    Result<void> copy_blocks(FrameReader& reader);
    Result<void> copy_entries();
    /// Lets retention go on in the copy where it is in the source. It would otherwise have to pass
    /// all that was freed during the copy again, while commits wait for room.
    Result<void> copy_retention_progress();
    Result<void> copy_newer_entry(const Entry& entry);
    Result<void> report_progress(const OnProgress& on_progress);
    /// For a repair of damage whose keys are unknown. Any key may have lost its last records, so
    /// this writes off the sequences that they could have had. The copy then never assigns those
    /// sequences to new records.
    Result<void> write_off_doubt();

    const LiveLog& live_;
    std::shared_ptr<Log> source_;
    Job job_;
    NewFile copy_;
    FramePacker& packer_ = copy_.packer();
    BlockCopier blocks_{*source_, packer_, job_.repaired};
    /// The source's frames before this offset are copied.
    Offset copied_end_{};
    /// Maps some offsets of the source to offsets of the copy. The blocks from the first offset on
    /// are copied to the second or later.
    std::map<Offset, Offset> landmarks_;
    /// What a repair adds to the entry `lost_rows_name`.
    std::string lost_rows_;
    /// The value of `blocks_.copied_bytes()` when progress was last reported.
    std::uint64_t reported_bytes_ = 0;
};

/// The job that makes a restored file at `path`.
Copier::Job restoring_to(const std::filesystem::path& path);
/// Does a job whose copy is a file of its own.
Result<void> write_copy(const LiveLog& live, const Copier::Job& job, const Progress& progress);

}  // namespace streamfile::detail
