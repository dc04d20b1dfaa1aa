#pragma once

#include "engine/log/log.hpp"
#include "engine/replica/chunk_tee.hpp"

namespace streamfile::detail {

/// What a check has found in a stretch of durable frames.
struct CheckedFrames {
    LogEnd end;
    /// Whether retention has punched out any of them, wholly or in part.
    bool has_holes = false;
    bool has_commits = false;
    /// The least time of a commit, and the time of the last one. Format 1 has no such times.
    std::optional<Timestamp> earliest;
    std::optional<Timestamp> last;
};

/// Checks the frames from `begin` up to `limit`, which recovery must have accepted, as `bytes` has
/// them. It stops sooner at the first end of a commit after `enough_bytes`. Fails with `damaged` if
/// bytes are wrong that retention cannot have freed.
Result<CheckedFrames> check_frames(Log& log, ChunkTee& bytes, Offset begin, const LogEnd& limit,
                                   std::uint64_t enough_bytes);

}  // namespace streamfile::detail
