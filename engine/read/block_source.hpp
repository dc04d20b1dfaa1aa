#pragma once

#include "engine/log/log.hpp"
#include "engine/read/place.hpp"
#include "format/text/pattern.hpp"

namespace streamfile::detail {

/// Tells a reader which blocks to read, in the order of the file.
class BlockSource {
public:
    virtual ~BlockSource() = default;

    /// Returns some of the next blocks, which are valid until the next call. It returns none if the
    /// catalog has no more. After an error, the next call tries the same blocks again.
    virtual Result<std::span<const WantedBlock>> next() = 0;
    /// The `ByteSource` from which to read the blocks that `next` returns.
    virtual ByteSource& bytes() = 0;
};

/// Makes a source that uses the index to list the blocks of the keys in `places`, starting at each
/// key's place.
std::unique_ptr<BlockSource> make_index_source(Log& log, Places& places);

/// Makes a source that lists the blocks of the keys that match `pattern` by walking the frames from
/// `start` on, which costs the same however many keys there are. A key that `places` lacks is added
/// to it, with the place `new_key`.
std::unique_ptr<BlockSource> make_scan_source(Log& log, const Pattern& pattern, Places& places,
                                              Place new_key, Offset start);

/// Adds each matching key of the catalog that `places` lacks, with the place `new_key`.
Result<void> add_missing_keys(Log& log, const Pattern& pattern, Places& places, Place new_key);

}  // namespace streamfile::detail
