#pragma once

#include "engine/io/disk.hpp"
#include "format/file/frame.hpp"

namespace streamfile::detail {

/// Bytes of a file, read in pieces that grow while access is sequential.
class ReadBuffer {
public:
    explicit ReadBuffer(ByteSource& file) : file_(file) {}

    /// The bytes of `extent`, or fewer at the end of the file. They last until the next call.
    /// Reads no further ahead than `limit`.
    Result<std::string_view> read(Extent extent, Offset limit, ReadFrom from);
    /// The same if it takes no read.
    [[nodiscard]] std::optional<std::string_view> held(Extent extent, ReadFrom from) const;
    void forget();

private:
    ByteSource& file_;
    Buffer bytes_;
    Offset start_{};
    ReadFrom source_ = ReadFrom::anywhere;
    std::size_t ahead_bytes_ = page_bytes;
};

/// Reads and checks frames. A frame's views last until the next one is read.
class FrameReader {
public:
    FrameReader(ByteSource& file, std::uint64_t salt)
        : file_(file), headers_(file), bodies_(file), salt_(salt) {}

    /// Nothing from `limit` on is kept for later calls, since it may still change.
    void set_limit(Offset limit) { limit_ = limit; }
    /// Drops what was read ahead.
    void forget();

    /// What a frame at `offset` would start with. The headers that follow are read with it.
    Result<std::string_view> read_prefix(Offset offset, ReadFrom from = ReadFrom::anywhere);
    /// Whether a sound header lies at `offset`. If so, it is in `frame()`.
    Result<bool> read_header(Offset offset, ReadFrom from = ReadFrom::anywhere);
    /// Whether all of `frame()` is in the file, with every checksum right.
    Result<bool> check_body(ReadFrom from = ReadFrom::anywhere);
    /// Looks for the first sound header that starts within `extent`.
    Result<bool> find_header(Extent extent);
    /// Where the last byte within `extent` that is not zero ends, or the extent's start.
    Result<Offset> end_of_nonzero(Extent extent);
    /// Any bytes, or fewer at the end of the file. Leaves `frame()` as it is.
    Result<std::string_view> bytes(Extent extent, ReadFrom from = ReadFrom::anywhere);

    [[nodiscard]] const Frame& frame() const { return frame_; }

private:
    ByteSource& file_;
    ReadBuffer headers_;
    ReadBuffer bodies_;
    std::uint64_t salt_;
    Offset limit_{max_number};
    Frame frame_;
};

/// Goes through frames that recovery has accepted, by their headers, and past any damage.
class FrameWalk {
public:
    enum class Step : std::uint8_t { frame, hole, end };

    FrameWalk(ByteSource& file, std::uint64_t salt, Offset start)
        : reader_(file, salt), at_(start) {}

    /// Goes over the next frame or hole before `limit`, which is where a catalog ended.
    Result<Step> next(Offset limit);

    /// What the last step went over.
    [[nodiscard]] Extent extent() const { return {before_, at_}; }
    [[nodiscard]] const Frame& frame() const { return reader_.frame(); }
    [[nodiscard]] FrameReader& reader() { return reader_; }

private:
    FrameReader reader_;
    Offset before_{};
    Offset at_;
};

}  // namespace streamfile::detail
