#pragma once

#include "engine/log/log.hpp"
#include "engine/write/reserve.hpp"

namespace streamfile::detail {

/// The stretch of the file at the end of the log, mapped so that a frame can be written with no
/// system call. A store cannot fail, but raises a signal, so a stretch is used only while all its
/// space is allocated. Only the holder of the write lock may use this.
class MappedTail {
public:
    /// Call this each time the write lock is taken, since other handles may have cut the file, or
    /// punched holes in it. `size` is where the file ends.
    void restart(const Log& log, Offset size);
    /// Call this when the file is replaced, or this handle cuts it.
    void forget() { *this = {}; }

    /// Returns whether a frame can be stored in `extent`. If need be, this maps the next stretch,
    /// and moves the reserve past it.
    Result<bool> covers(Log& log, Extent extent, Reserve& reserve) {
        return stretch_ && extent_.contains(extent) ? true : move_to(log, extent, reserve);
    }
    /// Where the mapped stretch ends. The file is at least as long.
    [[nodiscard]] Offset end() const { return extent_.end; }
    /// Stores a frame that is covered. `time` is that of its commit.
    void store(File& file, Offset offset, std::string_view frame, Timestamp time);

    /// A store wakes no `Watch`, so a burst of them is followed by a write. This makes that write,
    /// if one is owed. Call it before the write lock is released, or anything else is written.
    void wake_watches(File& file);
    /// Call this before a write that wakes the watches anyway.
    void note_write() { unreported_end_.reset(); }

private:
    Result<bool> move_to(Log& log, Extent extent, Reserve& reserve);

    /// The stretch that was last tried. `stretch_` is null if it could not be mapped.
    Extent extent_;
    std::unique_ptr<MappedStretch> stretch_;
    /// The end of the log, if frames were stored since the watches were last woken.
    std::optional<Offset> unreported_end_;
    Timestamp reported_at_;
};

}  // namespace streamfile::detail
