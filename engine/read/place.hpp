#pragma once

#include "format/block.hpp"

#include <string>
#include <unordered_map>

namespace streamfile::detail {

/// How far a reader has come in one key.
struct Place {
    Sequence next = 1;
    /// Until one is given, records before this time are passed over.
    Timestamp not_before = Timestamp::min();

    /// Whether a block, or a tree of blocks, may hold the next record to give.
    [[nodiscard]] bool is_within(Sequence last, Timestamp latest) const {
        return last >= next && latest >= not_before;
    }
    [[nodiscard]] bool seeks_time() const { return not_before != Timestamp::min(); }
};

/// A reader's places, by key. Its elements never move.
using Places = std::unordered_map<std::string, Place>;

/// A block on its way to a reader.
struct WantedBlock {
    Places::value_type* key = nullptr;
    BlockRef ref;
};

}  // namespace streamfile::detail
