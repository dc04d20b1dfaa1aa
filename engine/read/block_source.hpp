#pragma once

#include "engine/log/log.hpp"
#include "engine/read/place.hpp"

namespace streamfile::detail {

/// Tells a reader which blocks to read, in the order of the file.
class BlockSource {
public:
    virtual ~BlockSource() = default;

    /// The next block, or nothing if the catalog has no more. After an error, the next call tries
    /// the same place again.
    virtual Result<std::optional<WantedBlock>> next() = 0;
    /// Where the blocks are best read from.
    virtual ByteSource& bytes() = 0;
};

/// The blocks of the keys in `places`, from those places on, found through the index.
std::unique_ptr<BlockSource> make_index_source(Log& log, Places& places);

/// All blocks from the frame at `start` on, found by walking the frames, which costs the same
/// however many keys there are. Keys that are new to `places` are added to it, at `new_key`.
std::unique_ptr<BlockSource> make_scan_source(Log& log, Places& places, Place new_key,
                                              Offset start);

/// Adds the catalog's keys that `places` lacks.
void add_missing_keys(const Catalog& catalog, Places& places, Place new_key);

}  // namespace streamfile::detail
