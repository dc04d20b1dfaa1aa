#pragma once

#include <streamfile/options.hpp>

#include "engine/io/disk.hpp"
#include "format/file/file_header.hpp"

#include <filesystem>
#include <memory>

// Creates and opens a physical file, and checks its header. No frame is read here.
namespace streamfile::detail {

struct LogFile {
    std::filesystem::path path;
    std::shared_ptr<File> file;
    FileHeader header;
    /// The size of the file just after it was opened.
    Offset size_at_open{};
};

/// Opens the file at `path`. If there is none, and the options allow it, creates an empty one.
Result<LogFile> open_log_file(const std::filesystem::path& path, const StoreOptions& options,
                              const Environment& environment);

/// Makes the header for a new file, with a random id and salt.
Result<FileHeader> new_header(Disk& disk);

/// Reads the header of whichever file `path` leads to now.
Result<FileHeader> header_at(const std::filesystem::path& path, Disk& disk);

}  // namespace streamfile::detail
