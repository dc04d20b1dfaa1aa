#pragma once

#include "engine/catalog/key_table.hpp"
#include "format/file/block.hpp"

#include <string>

namespace streamfile::detail {

/// The sequences of a key that the file holds: from `floor` up to, and not including, `next`.
struct KeyRange {
    Sequence floor = 1;
    Sequence next = 1;
};

/// How far a reader has come in one key.
struct Place {
    /// The sequence of the next record to read.
    Sequence next = 1;
    /// After a seek to a time, records before that time are skipped. Once a record has reached the
    /// time, this goes back to `Timestamp::min()`, so that no later record is skipped.
    Timestamp not_before = Timestamp::min();

    /// Whether the next wanted record may be in a given block or subtree of the index. `last` is
    /// the last sequence in that block or subtree, and `latest` is its latest timestamp.
    [[nodiscard]] bool is_within(Sequence last, Timestamp latest) const {
        return last >= next && latest >= not_before;
    }
    [[nodiscard]] bool seeks_time() const { return not_before != Timestamp::min(); }
};

struct KeyPlace {
    std::string name;
    Place place;
    /// Set once the index has shown that damage has taken the key's row.
    bool has_lost_row = false;
    /// Whether the reader's latest scan of the catalog has met the key.
    bool is_scanned = false;

    friend std::string_view name_of(const KeyPlace& key) { return key.name; }
};

/// A reader's place in each of its keys.
using Places = KeyTable<KeyPlace>;

/// Returns the `KeyPlace` of `key`. If `places` has none, one is first added with `place`.
inline KeyPlace& find_or_add(Places& places, std::string_view key, Place place = {}) {
    KeyPlace* found = places.find(key);
    return found != nullptr ? *found : places.add({std::string{key}, place});
}

/// A block that a reader is going to read, with the reader's place in the block's key.
struct WantedBlock {
    KeyPlace* key = nullptr;
    BlockRef ref;
};

}  // namespace streamfile::detail
