#pragma once

#include "engine/write/frame_packer.hpp"

namespace streamfile::detail {

/// The name that a new file has until it is complete and is renamed to `path`.
std::filesystem::path temporary_path(const std::filesystem::path& path);
/// Fails if `path` names no file, if it already exists, or if its `temporary_path` is `original`,
/// the file being copied. `original` must come from `Disk::locate`.
Result<void> check_copy_path(Disk& disk, const std::filesystem::path& path,
                             const std::filesystem::path& original);

/// A stream file that appears at its path whole or not at all. Call `create` and `begin_writing`,
/// add to its `packer`, and then call `finish` and `install`. The destructor removes a file that
/// was not installed.
class NewFile {
public:
    NewFile(Environment environment, std::filesystem::path path, CopyRole role);
    NewFile(const NewFile&) = delete;
    NewFile& operator=(const NewFile&) = delete;
    ~NewFile();

    /// Creates the temporary file, with permissions that follow those of `original`.
    Result<void> create(const FileHeader& header, const std::filesystem::path& original);
    /// Reads any frames that were written straight to `file`, and goes on after them.
    Result<void> begin_writing();
    /// Writes a checkpoint, and syncs. The file is then complete.
    Result<void> finish();
    /// Renames the temporary file to its path, and syncs the directory.
    Result<void> install();

    [[nodiscard]] const std::filesystem::path& temporary() const { return temporary_; }
    [[nodiscard]] Log& log() const { return *log_; }
    [[nodiscard]] File& file() const { return log_->file(); }
    [[nodiscard]] const FileHeader& header() const { return log_->header(); }
    [[nodiscard]] Appender& appender() { return appender_; }
    [[nodiscard]] FramePacker& packer() { return packer_; }

private:
    /// Whether the file at the temporary path is still this one. Another that is meant for the same
    /// path may have replaced it.
    [[nodiscard]] bool has_temporary_file() const;

    Environment environment_;
    std::filesystem::path path_;
    std::filesystem::path temporary_;
    CopyRole role_;
    std::shared_ptr<Log> log_;
    Appender appender_{Compression::none};
    FramePacker packer_{appender_};
};

/// Notes in a restored file that all the records of `source` belong to the timeline `ended`, or to
/// earlier ones. No key of `source` may be partial.
Result<void> end_timeline(Log& source, const FileId& ended, FramePacker& restored);

}  // namespace streamfile::detail
