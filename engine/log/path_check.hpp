#pragma once

#include "engine/diagnostics/monitor.hpp"
#include "engine/io/disk.hpp"
#include "format/file/file_header.hpp"

namespace streamfile::detail {

/// Makes the `not_found` error for a file that was deleted, replaced or overwritten.
tl::unexpected<Error> file_is_gone(const std::filesystem::path& path, PathState state);

/// Checks that the path which a user opened still leads to the handle's file, since nobody can read
/// what is written to a file that was deleted or replaced. Thread-safe.
class PathCheck {
public:
    /// `given` is the path as the user gave it, for messages. `absolute` is the path that is
    /// checked, and does not depend on the working directory.
    PathCheck(std::filesystem::path given, std::filesystem::path absolute,
              std::shared_ptr<Monitor> monitor);

    /// Fails with `not_found` if `file` has been deleted, replaced or overwritten, other than by
    /// compaction. `header` and `known` are the header and the newest slot that were last read from
    /// the file. A file that was only renamed passes, and a warning is logged the first time.
    Result<void> run(File& file, const FileHeader& header, const Slot& known);

private:
    std::filesystem::path given_;
    std::filesystem::path absolute_;
    std::shared_ptr<Monitor> monitor_;
    std::atomic<bool> has_reported_rename_{false};
};

}  // namespace streamfile::detail
