#pragma once

#include "engine/diagnostics/monitor.hpp"
#include "engine/io/disk.hpp"
#include "format/file/file_header.hpp"

namespace streamfile::detail {

/// Makes the `not_found` error for a file that was deleted, replaced or overwritten.
tl::unexpected<Error> file_is_gone(const std::filesystem::path& path, PathState state);

/// Checks that the path which a user opened still leads to the handle's file, since nobody can read
/// what is written to one that was deleted or replaced. Thread-safe.
class PathCheck {
public:
    /// `given` is for messages, and `absolute` is the same path whatever the working directory.
    PathCheck(std::filesystem::path given, std::filesystem::path absolute,
              std::shared_ptr<Monitor> monitor);

    /// Fails with `not_found` if `file` has been deleted, replaced or overwritten, other than by
    /// compaction. `header` and `known` are what was last read from it. A file that was only
    /// renamed passes, with one warning.
    Result<void> run(File& file, const FileHeader& header, const Slot& known);

private:
    std::filesystem::path given_;
    std::filesystem::path absolute_;
    std::shared_ptr<Monitor> monitor_;
    std::atomic<bool> has_reported_rename_{false};
};

}  // namespace streamfile::detail
