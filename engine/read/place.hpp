#pragma once

#include "engine/catalog/key_table.hpp"
#include "format/file/block.hpp"

#include <string>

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

struct KeyPlace {
    std::string name;
    Place place;

    friend std::string_view name_of(const KeyPlace& key) { return key.name; }
};

/// A reader's places.
using Places = KeyTable<KeyPlace>;

/// Adds the key at `place`, unless it is there.
inline KeyPlace& find_or_add(Places& places, std::string_view key, Place place = {}) {
    KeyPlace* found = places.find(key);
    return found != nullptr ? *found : places.add({std::string{key}, place});
}

/// A block on its way to a reader.
struct WantedBlock {
    KeyPlace* key = nullptr;
    BlockRef ref;
};

}  // namespace streamfile::detail
