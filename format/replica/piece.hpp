#pragma once

#include "format/bytes/bytes.hpp"
#include "format/bytes/zstd.hpp"
#include "format/replica/names.hpp"

// The contents of a piece: a header, and then chunks of the file's bytes.
namespace streamfile::detail {

inline constexpr std::size_t piece_header_bytes = 136;

struct PieceHeader {
    Format format = newest_format;
    /// The `LogEnd::totals` at the piece's end.
    Totals totals;
    /// The `Slot::checkpoint` that the file had after the piece's bytes were read.
    Offset checkpoint{};
    /// Whether retention had punched holes in those bytes. They are then of use only in a file that
    /// also has that checkpoint.
    bool has_holes = false;
    /// The `ChunkCodec::checksum` of all its chunks.
    std::uint64_t chunks_checksum = 0;
    /// The piece before it, so that a restore can say which one is missing.
    PieceName parent;
};

/// `path` is the piece's path within its replica. The header's checksum covers it.
std::string encode_piece_header(const PieceHeader& header, std::string_view path);
/// An error's message is a phrase, which the caller puts after the name of the piece.
Result<PieceHeader> decode_piece_header(std::string_view bytes, std::string_view path);

inline constexpr std::size_t chunk_header_bytes = 16;
inline constexpr std::size_t max_chunk_bytes = 256 * kib;

struct ChunkHeader {
    /// Where its bytes lie in the file. Bytes that no chunk covers are zeros.
    Extent extent;
    /// The size of what follows the header, which is compressed if that is less than the extent's.
    std::size_t stored_bytes = 0;
};

/// Returns nothing unless the header is well formed, and its chunk lies within `allowed`.
std::optional<ChunkHeader> decode_chunk_header(std::string_view bytes, Extent allowed);

/// Encodes or decodes the chunks of one piece, in order. A view that it returns is valid until the
/// next call.
class ChunkCodec {
public:
    /// Returns the chunk, with its header. `plain` must be 1 to `max_chunk_bytes` bytes.
    std::string_view encode(Offset offset, std::string_view plain);
    /// Returns the file's bytes, or nothing if they cannot be decompressed. `chunk` starts with its
    /// header.
    std::optional<std::string_view> decode(const ChunkHeader& header, std::string_view chunk);
    /// The checksum of all chunks so far.
    [[nodiscard]] std::uint64_t checksum() const { return checksum_; }

private:
    Zstd zstd_;
    Buffer buffer_;
    std::uint64_t checksum_ = 0;
};

}  // namespace streamfile::detail
