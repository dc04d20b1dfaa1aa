#pragma once

#include "engine/io/disk.hpp"
#include "engine/replica/place.hpp"
#include "format/replica/piece.hpp"

namespace streamfile::detail {

/// Reads a file for a `FrameWalk`, and passes the same bytes on to an upload as the chunks of a
/// piece. So what is shipped is what was checked, even if a hole is punched a moment later.
///
/// It reads each byte once, in order, and keeps only the last few. Bytes that are not in the page
/// cache are not brought into it, where they would push out what the file's users need.
class ChunkTee final : public ByteSource {
public:
    /// The piece starts with `allowed`, and ends within it. With `ReadFrom::device`, the page cache
    /// is not used at all.
    ChunkTee(File& file, Extent allowed, ReadFrom from, Upload& upload)
        : file_(file), limit_(allowed.end), from_(from), upload_(upload), start_(allowed.begin) {}

    Result<std::size_t> read(Offset offset, std::span<char> into, ReadFrom from) override;
    Result<FileSize> size() override { return file_.size(); }
    Offset skip_zeros(Offset offset) override { return file_.skip_zeros(offset); }
    std::unique_ptr<IoQueue> queue() override { return nullptr; }

    /// Whether no byte from `end` on has been passed on yet.
    [[nodiscard]] bool may_end_at(Offset end) const { return start_ <= end; }
    /// Ends the piece where the walk has stopped, and returns its size.
    Result<std::uint64_t> finish(Offset end);
    [[nodiscard]] std::uint64_t checksum() const { return codec_.checksum(); }

private:
    [[nodiscard]] Offset held_end() const { return start_ + held_.size(); }
    /// Reads on until the byte at `offset` is held. Returns false if the file ends before it.
    Result<bool> hold(Offset offset);
    /// Writes the held bytes before `end` as chunks, and lets go of them.
    Result<void> pass_on(Offset end);

    File& file_;
    Offset limit_;
    ReadFrom from_;
    Upload& upload_;
    ChunkCodec codec_;
    /// The bytes from `start_` on that are read, and not yet passed on.
    Offset start_;
    Buffer held_;
    Offset written_{piece_header_bytes};
};

}  // namespace streamfile::detail
