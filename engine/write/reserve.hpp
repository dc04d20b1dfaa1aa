#pragma once

#include "engine/batch/commit.hpp"
#include "engine/log/log.hpp"

namespace streamfile::detail {

/// Disk space that is set aside past the end of the file, so that a disk which is filling up
/// refuses publishes first, then settlements, and changes to entries last. When all three are
/// refused, enough space remains for retention, whose frames are not checked against the reserve.
/// Only the holder of the write lock uses this.
class Reserve {
public:
    /// How much is set aside beyond the end of the file while the disk has room.
    static std::uint64_t size_bytes(const Catalog& catalog);

    /// Call this when the file may have been truncated, because truncating releases the reserved
    /// space.
    void forget() { end_ = {}; }
    /// Whether enough is set aside already for a frame of this purpose to end at `end`.
    [[nodiscard]] bool covers(const Log& log, Offset end, Purpose purpose) const;
    /// Sets aside enough for a frame of this purpose to end at `end`. Fails if the disk is full.
    Result<void> extend(const Log& log, Offset end, Purpose purpose);
    /// Sets aside as much of the reserve as the disk has room for, after the file was cut.
    void renew(const Log& log);

private:
    Offset end_{};
};

}  // namespace streamfile::detail
