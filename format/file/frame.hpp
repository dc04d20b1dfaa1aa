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

/// This many bytes from the start of a frame are enough to tell the size of its header.
inline constexpr std::size_t frame_prefix_bytes = 17;

enum class FrameKind : std::uint8_t {
    data,   ///< Whole commits: blocks and entries.
    index,  ///< Index runs of a checkpoint.
    table,  ///< Key rows and entries of a checkpoint.
    pages,  ///< Pages of a sorted run. Only format 2 has these frames.
};

/// A change to an entry: it sets the value or, if `value` is nullopt, erases the entry. The first
/// byte of the name says what kind of entry it is; see `Space`.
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
    /// The end of the log before this frame.
    LogEnd start;
    /// How far the file was synced when the frame was written.
    Offset synced = first_frame_offset;
    /// A random number if this is a writer's first frame, or its first since another writer's frame
    /// or a failed write. In all other frames it is 0. It changes this frame's checksum, so that a
    /// frame which a killed writer left further on in the file cannot continue the chain.
    std::uint32_t epoch = 0;
    /// Whether zeros follow the body, up to a page boundary.
    bool padded = false;
    /// The combined checksums of the body's parts, which tie the body to this header. See
    /// `fold_contents`.
    std::uint32_t contents = 0;
    /// When the frame's last commit was made. The data frames of format 2 have it, and no others.
    std::optional<Timestamp> time;
    std::vector<FrameBlock> blocks;
    std::vector<Entry> entries;
    /// In a frame of index runs or of pages, the size of the body.
    std::uint32_t body_bytes = 0;
    /// In a frame of pages, the `SortedRun::id` of their run.
    Offset run{};
    /// In a table frame, the table as format/file/table.hpp encodes it.
    std::string_view table;

    // Encoding or decoding the header computes these fields, and the offsets in `blocks`.
    std::uint64_t checksum = 0;
    Extent body;
    LogEnd end;

    /// Whether the body is one piece, which `contents` covers with one checksum.
    [[nodiscard]] bool has_plain_body() const {
        return kind == FrameKind::index || kind == FrameKind::pages;
    }
    /// Whether the frame starts the series of frames of a wide commit.
    [[nodiscard]] bool is_gate() const {
        return kind == FrameKind::data && blocks.empty() && entries.empty();
    }
    /// Computes where the body and the blocks lie, and where the frame ends.
    void lay_out(std::size_t header_bytes);
    /// Sets `time`, and makes the blocks age from then at the latest.
    void stamp(Timestamp now);
    /// Makes this an empty frame. The vectors keep their capacity.
    void reset(FrameKind new_kind, const LogEnd& new_start, Offset new_synced);
};

/// Adds the checksum of one block, or of a plain body, to a frame's `contents`.
constexpr std::uint32_t fold_contents(std::uint32_t contents, std::uint64_t part_checksum) {
    return contents ^ static_cast<std::uint32_t>(part_checksum);
}

/// A frame starts with a marker, which is odd, or with the link of a short frame, which is made
/// from its checksum and is even but not zero.
constexpr std::uint32_t link_of(std::uint64_t frame_checksum) {
    return static_cast<std::uint32_t>(frame_checksum) << 2 | 2;
}
constexpr bool is_link(std::uint32_t first_word) {
    return (first_word & 3) == 2;
}

/// Replaces the contents of `out` with the encoded header, and fills in the computed fields of
/// `frame`.
void encode_frame_header(Frame& frame, std::uint64_t salt, Buffer& out);

/// Returns the size of the whole header that `prefix` starts, or nothing if `prefix` cannot be the
/// start of a frame at `offset`.
std::optional<std::size_t> frame_header_size(std::string_view prefix, Offset offset,
                                             std::uint64_t salt);

/// Whether `prefix` is the start of the frame with this checksum.
bool starts_frame(std::string_view prefix, std::uint64_t frame_checksum);

/// Checks and decodes a whole header. Returns false if it is invalid.
[[nodiscard]] bool decode_frame_header(std::string_view bytes, Offset offset, std::uint64_t salt,
                                       Frame& frame);

/// Searches `bytes`, which were read at `offset`, for a frame marker. Returns the index of the
/// first one. A frame may start there, but its header still has to be checked.
std::optional<std::size_t> find_frame_marker(std::string_view bytes, Offset offset,
                                             std::uint64_t salt);
inline constexpr std::size_t frame_marker_bytes = 4;

}  // namespace streamfile::detail
