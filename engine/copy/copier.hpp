#pragma once

#include <streamfile/maintenance.hpp>

#include "engine/log/live_log.hpp"
#include "engine/read/read_ahead.hpp"
#include "engine/write/frame_packer.hpp"

namespace streamfile::detail {

/// Where a copy lies until it is complete.
std::filesystem::path temporary_path(const std::filesystem::path& path);
/// Whether a copy may be written to `path`. `original` comes from `Disk::locate`.
Result<void> check_copy_path(Disk& disk, const std::filesystem::path& path,
                             const std::filesystem::path& original);

/// Writes what a log keeps to a new file: all of backup and repair, and most of compaction. Blocks
/// are checked and copied as they are. A copy that is not published is removed.
class Copier {
public:
    /// Called now and then. An error ends the copy.
    using OnProgress =
        std::function<Result<void>(std::uint64_t done_bytes, std::uint64_t total_bytes)>;
    static OnProgress reporting_to(Progress progress);

    struct Job {
        std::filesystem::path path;
        CopyRole role = CopyRole::separate;
        /// Takes note of what is lost. With none, damage is an error.
        Repaired* repaired = nullptr;
    };

    /// Only the caller may move `source`, and its floors must not change.
    Copier(const LiveLog& live, std::shared_ptr<Log> source, Job job);
    Copier(const Copier&) = delete;
    Copier& operator=(const Copier&) = delete;
    ~Copier();

    Result<void> create();
    /// Copies the blocks that the source has gained since the last call, and syncs them. Gives
    /// their size.
    Result<std::uint64_t> copy_blocks(const OnProgress& on_progress);
    /// Adds the entries, and makes the copy a durable file that is closed.
    Result<void> finish();
    /// Gives the copy its name, durably.
    Result<void> install();

private:
    [[nodiscard]] bool has_temporary_file() const;
    Result<void> add_new_keys();
    Result<void> copy(const ReadAhead::Block& block);
    Result<void> write_off(KeyPlace& key, Sequence last);
    Result<void> lose(KeyPlace& key, Sequence last);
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
    std::uint64_t reported_bytes_ = 0;
};

}  // namespace streamfile::detail
