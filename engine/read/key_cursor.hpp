#pragma once

#include "engine/log/log.hpp"
#include "engine/read/place.hpp"
#include "format/errors/assert.hpp"

namespace streamfile::detail {

/// Lists the blocks of one key in order: first those in the index on disk, and then the newer ones
/// in the catalog. Lost sequences are listed as gaps. The bytes of a block below the key's floor
/// may be gone.
class KeyCursor {
public:
    /// `key` must outlive the cursor.
    KeyCursor(Log& log, std::string_view key, Place from) : log_(&log), key_(key), place_(from) {}

    /// Returns the next block, or null if the catalog has no more. The pointer is valid until
    /// `pop`.
    Result<const BlockRef*> peek();
    void pop() {
        SF_ASSERT(taken_ < listed_.size());
        ++taken_;
    }

    /// The sequence that follows all blocks which the cursor has looked up or skipped.
    [[nodiscard]] Sequence listed_end() const { return place_.next; }
    /// Where the first damaged run of the index lies, if the cursor has met one. The cursor still
    /// lists the blocks under a damaged run, which it finds by walking the frames.
    [[nodiscard]] std::optional<Extent> damaged_run() const { return damaged_run_; }
    /// Whether the cursor has found that the key's row is lost, and with it the list of blocks.
    [[nodiscard]] bool has_lost_row() const { return has_lost_row_; }

private:
    /// Takes one step through the index, which may or may not add blocks to `listed_`. Returns
    /// false if the key has no more blocks.
    Result<bool> refill();
    /// Reads the run that `link` points to, and pushes it on `path_`. If the run is damaged,
    /// nothing is pushed, and `scan_for` finds its blocks by walking the frames.
    Result<void> descend(IndexLink link);
    /// Finds the blocks that the damaged run at `link` and its children would have listed, by
    /// walking the frames. Sequences that it cannot find become gaps.
    Result<void> scan_for(const IndexLink& link);
    /// Moves `place_` through `blocks`, and adds to `listed_` each block that may hold a wanted
    /// record. It stops early once `listed_` has `max_run_blocks` blocks.
    void list(std::span<const BlockRef> blocks);

    Log* log_;
    std::string_view key_;
    Place place_;
    /// The blocks that were looked up. The first `taken_` of them have been popped.
    std::vector<BlockRef> listed_;
    std::size_t taken_ = 0;
    /// The runs from a root of the index down to the current one. A run's own blocks are listed
    /// after those of its children.
    std::vector<IndexRun> path_;
    /// The frame of the last block that was listed or skipped. If a run of the index is damaged,
    /// the search for its blocks starts at this frame.
    Offset last_frame_ = first_frame_offset;
    std::optional<Extent> damaged_run_;
    bool has_lost_row_ = false;
};

}  // namespace streamfile::detail
