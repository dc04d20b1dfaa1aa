#pragma once

#include "engine/log/rules.hpp"
#include "engine/read/key_cursor.hpp"
#include "engine/write/frame_packer.hpp"

namespace streamfile::detail {

/// A planned rise of one key's floor, from the sequence `from` to the sequence `to`.
struct FloorRaise {
    std::string key;
    Sequence from = 1;
    Sequence to = 1;
    /// The rise is allowed only while no pin of the key is below this sequence.
    Sequence least_pin = 0;
    /// Whether the rise is allowed only while the key is not exempt from the file's policy.
    bool is_by_file_policy = false;
    Holdings freed = {};
    /// From the frame of the first block that is freed, to just past the start of that of the last.
    Extent frames = {};
    /// The frame of the oldest block that is kept, if the planner has looked at that block.
    std::optional<Offset> kept_frame = {};
};

/// A number of records, and their stored size.
struct Amount {
    std::uint64_t records = 0;
    std::uint64_t stored_bytes = 0;

    /// Adds what the rise frees.
    void add(const FloorRaise& raise);
};

/// Works out a `FloorRaise`, by going through a key's blocks from the oldest on.
class FloorRaiser {
public:
    FloorRaiser(Log& log, const KeyRow& row)
        : raise{row.key, row.floor, row.floor},
          log_(&log),
          next_(row.next),
          stored_bytes_(row.held.stored_bytes) {}

    /// The key's next sequence, and the stored size that the rise leaves it.
    [[nodiscard]] Sequence next() const { return next_; }
    [[nodiscard]] std::uint64_t left_bytes() const {
        return excess(stored_bytes_, raise.freed.stored_bytes);
    }

    /// Returns the oldest block that is not wholly freed, or null if the new floor has reached
    /// `bound`. The raiser must not be moved from then on, until `rest`.
    Result<const BlockRef*> oldest(Sequence bound);
    /// Raises the new floor past `block`, which `oldest` has returned, but no further than `bound`.
    Result<void> free(BlockRef block, Sequence bound);
    /// Raises the new floor to `bound`.
    Result<void> free_before(Sequence bound);
    /// Releases the memory for the key's index, which is read again if it is needed.
    void rest() { cursor_.reset(); }

    FloorRaise raise;

private:
    Log* log_;
    Sequence next_;
    std::uint64_t stored_bytes_;
    std::unique_ptr<KeyCursor> cursor_;
};

/// Writes the entry that raises the floor of the key whose row is `row`. With `removes`, the key is
/// no longer in use afterwards.
Result<void> write_floor(FramePacker& packer, const FloorRaise& raise, const KeyRow& row,
                         bool removes = false);

}  // namespace streamfile::detail
