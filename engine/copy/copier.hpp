#pragma once

#include <streamfile/maintenance.hpp>

#include "engine/log/live_log.hpp"
#include "engine/read/read_ahead.hpp"
#include "engine/write/frame_packer.hpp"

namespace streamfile::detail {

/// The name that a copy has until it is complete and is renamed to `path`.
std::filesystem::path temporary_path(const std::filesystem::path& path);
/// Fails if `path` names no file, if it already exists, or if its `temporary_path` is `original`,
/// the file being copied. `original` must come from `Disk::locate`.
Result<void> check_copy_path(Disk& disk, const std::filesystem::path& path,
                             const std::filesystem::path& original);

/// Copies a log's entries, and its records that are not freed, to a new file, for backup, repair
/// and compaction. Blocks are checked, and copied without being decoded.
///
/// Call `create`, then `copy_blocks` once or more, then `finish` and `install`. The destructor
/// removes a copy that was not installed.
class Copier {
public:
    /// Called now and then during `copy_blocks`. If it returns an error, the copy ends with that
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
    };

    /// `source` is the log to copy. Only the thread that runs the copy may call
    /// `source->catch_up()`, and the floors in `source` must not change during the copy.
    Copier(const LiveLog& live, std::shared_ptr<Log> source, Job job);
    Copier(const Copier&) = delete;
    Copier& operator=(const Copier&) = delete;
    ~Copier();

    /// Creates the temporary file, with the source's header and a new salt.
    Result<void> create();
    /// Copies the blocks that the source has gained since the last call, and syncs them. Returns
    /// their stored size.
    Result<std::uint64_t> copy_blocks(const OnProgress& on_progress);
    /// Copies the entries, writes a checkpoint, and syncs. The copy is then a complete file.
    Result<void> finish();
    /// Renames the temporary file to the job's path, and syncs the directory.
    Result<void> install();

private:
    /// Whether the file at the temporary path is still this copy. Another copy to the same path may
    /// have replaced it.
    [[nodiscard]] bool has_temporary_file() const;
    /// Adds to `places_` each key of the source that is not there yet, so that copying starts at
    /// the key's floor. A floor above 1 is also written to the copy.
    Result<void> add_new_keys();
    Result<void> copy(const ReadAhead::Block& block);
    /// Writes a gap to the copy, for the sequences from `key.place.next` up to and including
    /// `last`. The gap is written off, so readers of the copy report those sequences as freed, not
    /// as damaged.
    Result<void> write_off(KeyPlace& key, Sequence last);
    /// Deals with damage that has taken the sequences from `key.place.next` up to and including
    /// `last`. A repair adds them to `Repaired::lost` and writes them off. A backup or a compaction
    /// fails.
    Result<void> lose(KeyPlace& key, Sequence last);
    /// For a repair of damage whose keys are unknown. Any key may have lost its last records, so
    /// this writes off the sequences that they could have had. The copy then never assigns those
    /// sequences to new records.
    Result<void> write_off_doubt();

    const LiveLog& live_;
    std::shared_ptr<Log> source_;
    Job job_;
    std::filesystem::path temporary_;
    std::shared_ptr<Log> copy_;
    Appender appender_{Compression::none};
    FramePacker packer_{appender_};
    Places places_;
    Buffer reread_;
    std::uint64_t copied_bytes_ = 0;
    /// The value of `copied_bytes_` when progress was last reported.
    std::uint64_t reported_bytes_ = 0;
};

}  // namespace streamfile::detail
