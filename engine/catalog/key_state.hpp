#pragma once

#include "format/file/entry.hpp"
#include "format/file/frame.hpp"
#include "format/file/key_row.hpp"

namespace streamfile::detail {

/// A key that the catalog holds in memory, and the changes that frames make to it.
///
/// Applying a frame reads no page, so that following a writer is cheap and cannot fail. A key whose
/// row may lie in a sorted run therefore starts out "partial": it only collects its changes.
/// Whoever needs the row looks it up, and passes it to `complete`.
class KeyState {
public:
    KeyState(std::string_view key, bool is_partial)
        : row_{std::string{key}}, is_partial_(is_partial) {}

    [[nodiscard]] bool is_partial() const { return is_partial_; }
    /// The key must not be partial.
    [[nodiscard]] const KeyRow& row() const {
        SF_ASSERT(!is_partial_);
        return row_;
    }

    /// Adds the key's next block. If that shows sequences to be missing, they become a gap, and
    /// their number is returned.
    std::uint64_t add_block(const BlockRef& ref);
    /// `frame` is the offset of the frame that holds the change.
    void raise_floor(const FloorChange& change, Offset frame);
    /// Records that the key's entry in `Space::policy` or `Space::exempt` is set or erased.
    void note_exemption(const Entry& entry);
    /// Applies the changes of a partial key to `stored`, its row in the sorted runs, and keeps the
    /// result. Returns the number of sequences that this shows to be missing.
    std::uint64_t complete(KeyRow stored);
    /// Takes the row from a checkpoint, in place of all that was known.
    void replace(KeyRow row, Format format);

    friend std::string_view name_of(const KeyState& key) { return key.row_.key; }

private:
    /// While the key is partial, only these fields of the row have a meaning: `unindexed` has the
    /// new blocks, and `floor`, `held`, `is_removed` and `last_frame` describe the last rise of the
    /// floor.
    KeyRow row_;
    bool is_partial_;
    /// Whether a frame has set `row_.has_policy`, or `row_.is_dead_letter_key`.
    bool knows_policy_ = false;
    bool knows_dead_letters_ = false;

public:
    /// Whether the key has changed since the last checkpoint, in which case the next checkpoint
    /// must include it.
    bool changed = false;
};

/// Makes a gap for the sequences from `first` up to the start of the block `next`. The gap gets
/// that block's offset and time.
BlockRef gap_before(const BlockRef& next, Sequence first);

}  // namespace streamfile::detail
