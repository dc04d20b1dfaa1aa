#pragma once

#include <streamfile/store.hpp>

#include <functional>

// The physical layout of a file, for `ssdump frames`.
namespace streamfile::detail {

struct BlockInfo {
    std::string key;
    Sequence first = 0;
    std::uint64_t count = 0;
    std::uint64_t offset_bytes = 0;
    /// The stored size of the block. It is 0 for a gap, which stands for sequences lost to damage.
    std::uint64_t size_bytes = 0;
    /// Whether retention has freed all the block's records, in which case its bytes may be gone.
    bool freed = false;
};

/// One stretch of the file, as docs/format.md describes it.
struct FrameInfo {
    /// A hole before the hole limit is listed as `freed`, whether retention punched it or damage
    /// caused it. Only `verify` can tell which, by checking whether a block that should have been
    /// kept is missing.
    enum class Kind : std::uint8_t { data, index, table, pages, damage, freed };

    Kind kind = Kind::data;
    std::uint64_t offset_bytes = 0;
    std::uint64_t size_bytes = 0;
    /// How far the file was synced when the frame was written.
    std::uint64_t synced_bytes = 0;
    /// The number of changes to entries that the frame holds.
    std::uint64_t entries = 0;
    std::vector<BlockInfo> blocks;
};

/// Walks the frames in file order, until `visit` returns false. Checks their headers only.
Result<void> for_each_frame(const Store& store, const std::function<bool(const FrameInfo&)>& visit);

}  // namespace streamfile::detail
