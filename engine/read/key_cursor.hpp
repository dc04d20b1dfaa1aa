#pragma once

#include "engine/log/log.hpp"
#include "engine/read/place.hpp"
#include "format/errors/assert.hpp"

namespace streamfile::detail {

/// Lists the blocks of one key in order, from the index on disk and then from the catalog.
/// Lost sequences come as gaps. What it lists below the floor may be gone.
class KeyCursor {
public:
    /// `key` must outlive the cursor.
    KeyCursor(Log& log, std::string_view key, Place from) : log_(&log), key_(key), place_(from) {}

    /// The next block, or null if the catalog has no more. It lasts until `pop`.
    Result<const BlockRef*> peek();
    void pop() {
        SF_ASSERT(taken_ < listed_.size());
        ++taken_;
    }

    /// Past all that has been listed or passed over.
    [[nodiscard]] Sequence listed_end() const { return place_.next; }
    /// The first run that could not be read, so that its blocks were found by a scan.
    [[nodiscard]] std::optional<Extent> damaged_run() const { return damaged_run_; }

private:
    /// False at the end. May list nothing, but then it has moved on.
    Result<bool> refill();
    /// Lists from `link`'s own blocks, or goes down to it.
    Result<void> descend(IndexLink link);
    Result<void> scan_for(const IndexLink& link);
    /// Lists the blocks that the place has not passed, and moves it on. At most a run's worth.
    void list(std::span<const BlockRef> blocks);

    Log* log_;
    std::string_view key_;
    Place place_;
    std::vector<BlockRef> listed_;
    std::size_t taken_ = 0;
    /// From a root down, the runs whose own blocks are still to come.
    std::vector<IndexRun> path_;
    Offset last_frame_ = first_frame_offset;
    std::optional<Extent> damaged_run_;
};

}  // namespace streamfile::detail
