#pragma once

#include "format/bytes/bytes.hpp"
#include "format/file/block.hpp"
#include "format/file/file_header.hpp"

#include <optional>
#include <span>
#include <string_view>
#include <vector>

// Frames: the unit that is written, and that recovery keeps or cuts as a whole.
namespace streamfile::detail {

/// Enough of a frame's start for `frame_header_size`.
inline constexpr std::size_t frame_prefix_bytes = 17;

enum class FrameKind : std::uint8_t {
    data,   ///< Whole commits: blocks and entries.
    index,  ///< Index runs of a checkpoint.
    table,  ///< Key rows and entries of a checkpoint.
};

/// A named value that a commit sets or, with no value, erases. The name's first byte is its space.
struct Entry {
    std::string_view name;
    std::optional<std::string_view> value;

    bool operator==(const Entry&) const = default;
};

struct FrameBlock {
    std::string_view key;
    BlockRef ref;

    bool operator==(const FrameBlock&) const = default;
};

/// A frame's header. Its views point into the bytes it was decoded from, or is to be encoded from.
struct Frame {
    FrameKind kind = FrameKind::data;
    LogEnd start;
    /// How far the file was synced when the frame was written.
    Offset synced = first_frame_offset;
    /// A random number on a writer's first frame after any other's, and otherwise 0.
    std::uint32_t epoch = 0;
    /// Whether zeros follow the body, up to a page boundary.
    bool padded = false;
    /// Ties the body to the header; see `fold_contents`.
    std::uint32_t contents = 0;
    std::vector<FrameBlock> blocks;
    std::vector<Entry> entries;
    /// Of an index frame, the size of its body.
    std::uint32_t index_bytes = 0;
    /// Of a table frame, what format/file/table.hpp encodes.
    std::string_view table;

    // Worked out by encoding or decoding, as are the places of the blocks.
    std::uint64_t checksum = 0;
    Extent body;
    LogEnd end;

    /// Starts over, and keeps the vectors' memory.
    void reset(FrameKind new_kind, const LogEnd& new_start, Offset new_synced);
};

/// Adds the checksum of one block, or of an index frame's body, to a frame's `contents`.
constexpr std::uint32_t fold_contents(std::uint32_t contents, std::uint64_t part_checksum) {
    return contents ^ static_cast<std::uint32_t>(part_checksum);
}

/// Replaces `out` with the header, and completes `frame`.
void encode_frame_header(Frame& frame, std::uint64_t salt, Buffer& out);

/// The size of the header, if `prefix` starts as a frame at `offset` must.
std::optional<std::size_t> frame_header_size(std::string_view prefix, Offset offset,
                                             std::uint64_t salt);

/// Whether `prefix` is the start of the frame with this checksum.
bool starts_frame(std::string_view prefix, std::uint64_t frame_checksum);

/// Checks and decodes a whole header. False if it is not sound.
[[nodiscard]] bool decode_frame_header(std::string_view bytes, Offset offset, std::uint64_t salt,
                                       Frame& frame);

/// The first index in `bytes`, which lie at `offset`, where a frame could start.
std::optional<std::size_t> find_frame_marker(std::string_view bytes, Offset offset,
                                             std::uint64_t salt);
inline constexpr std::size_t frame_marker_bytes = 4;

}  // namespace streamfile::detail
