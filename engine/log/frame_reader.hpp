#pragma once

#include "engine/io/disk.hpp"
#include "format/file/short_frame.hpp"

namespace streamfile::detail {

/// Buffers reads of a file. It reads further ahead for as long as access is sequential.
class ReadBuffer {
public:
    explicit ReadBuffer(ByteSource& file) : file_(file) {}

    /// Returns the bytes of `extent`, or fewer at the end of the file. The view is valid until the
    /// next call. Reading ahead of `extent` stops at `limit`.
    Result<std::string_view> read(Extent extent, Offset limit, ReadFrom from);
    /// Returns the bytes of `extent` if they are all in the buffer already.
    [[nodiscard]] std::optional<std::string_view> held(Extent extent, ReadFrom from) const;
    /// Returns all bytes in the buffer from `offset` on.
    [[nodiscard]] std::string_view held_from(Offset offset) const {
        return offset < start_ || offset - start_ > bytes_.size()
                   ? std::string_view{}
                   : bytes_.view().substr(offset - start_);
    }
    void forget();

private:
    ByteSource& file_;
    Buffer bytes_;
    Offset start_{};
    ReadFrom source_ = ReadFrom::anywhere;
    std::size_t ahead_bytes_ = page_bytes;
};

/// Reads and checks frames. The views in `frame()` are valid until the next frame is read.
class FrameReader {
public:
    FrameReader(ByteSource& file, std::uint64_t salt)
        : file_(file), headers_(file), bodies_(file), salt_(salt) {}

    /// Sets the offset from which a writer may still change the file. Bytes from there on are read
    /// afresh by each call, and never served from a buffer.
    void set_limit(Offset limit) { limit_ = limit; }
    /// Drops what was read ahead.
    void forget();

    /// Returns the bytes that a frame at `offset` would start with: its marker, checksum and size.
    Result<std::string_view> read_prefix(Offset offset, ReadFrom from = ReadFrom::anywhere);
    /// Whether a sound header lies at `offset`. If so, it is in `frame()`.
    Result<bool> read_header(Offset offset, ReadFrom from = ReadFrom::anywhere);
    /// Does `read_header` for the frame after `frame()`, if that is a short frame which is in
    /// memory already. Otherwise it returns false, and `frame()` is no longer valid.
    bool read_short_header();
    /// Whether all of `frame()` is in the file, with every checksum right.
    Result<bool> check_body(ReadFrom from = ReadFrom::anywhere);
    /// Looks for the first sound header within `extent` that is not short. If there is one, it
    /// returns true and the header is in `frame()`.
    Result<bool> find_header(Extent extent);
    /// Returns the offset just past the last nonzero byte of `extent`, or its start if there is
    /// none.
    Result<Offset> end_of_nonzero(Extent extent);
    /// Returns the bytes of `extent`, or fewer at the end of the file. `frame()` stays valid.
    Result<std::string_view> bytes(Extent extent, ReadFrom from = ReadFrom::anywhere);

    [[nodiscard]] const Frame& frame() const { return frame_; }

private:
    /// Does `read_header`, but reads a short frame only if it follows the last one that was read.
    Result<bool> read_next_header(Offset offset, ReadFrom from);
    /// Reads the frames from the start of the page up to `offset`. Returns whether one ends there.
    Result<bool> read_up_to(Offset offset);

    ByteSource& file_;
    ReadBuffer headers_;
    ReadBuffer bodies_;
    std::uint64_t salt_;
    Offset limit_{max_number};
    Frame frame_;
    /// The last frame that was read, if a short frame may follow it.
    std::optional<Predecessor> before_;
    /// Whether the bytes that `read_next_header` last looked at may be a short frame.
    bool starts_with_link_ = false;
};

/// Walks over frames that recovery has accepted. It reads only their headers, and skips holes.
class FrameWalk {
public:
    enum class Step : std::uint8_t { frame, hole, end };

    FrameWalk(ByteSource& file, std::uint64_t salt, Offset start)
        : reader_(file, salt), at_(start) {}

    /// Steps over the next frame or hole. `limit` must be the catalog's end, now or at some earlier
    /// time, so that recovery has accepted all frames before it.
    Result<Step> next(Offset limit);

    /// Does `next` after a frame, if a short frame follows which is in memory already. Otherwise it
    /// takes no step and returns false, and `frame()` is no longer valid.
    bool next_short(Offset limit) {
        if (at_ >= limit || !reader_.read_short_header()) return false;
        before_ = std::exchange(at_, frame().end.offset);
        return true;
    }

    /// The bytes that the last step went over.
    [[nodiscard]] Extent extent() const { return {before_, at_}; }
    [[nodiscard]] const Frame& frame() const { return reader_.frame(); }
    [[nodiscard]] FrameReader& reader() { return reader_; }

private:
    FrameReader reader_;
    Offset before_{};
    Offset at_;
};

}  // namespace streamfile::detail
