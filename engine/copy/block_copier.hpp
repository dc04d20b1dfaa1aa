#pragma once

#include <streamfile/maintenance.hpp>

#include "engine/write/frame_packer.hpp"

namespace streamfile::detail {

/// Adds a log's blocks to a copy of it, in order within each key. It keeps nothing for each key:
/// the copy's own catalog says how far a key has come.
class BlockCopier {
public:
    /// A repair lists in `repaired` what was lost. If that is null, damage makes the copy fail.
    BlockCopier(Log& source, FramePacker& packer, Repaired* repaired)
        : source_(source), packer_(packer), repaired_(repaired) {}

    /// Copies the blocks of the frame that `reader` is at, as far as the copy lacks them.
    Result<void> copy_frame(FrameReader& reader);
    /// Makes the copy have the key's sequences before `end`. Any that it lacks were in frames whose
    /// headers are damaged, so they are looked up in the index.
    Result<void> fill_up(std::string_view key, Sequence end);
    /// Writes a gap for `count` sequences of the key, and returns them. The gap is written off, so
    /// readers of the copy report them as freed, not as damaged.
    Result<Loss> write_off(std::string_view key, std::uint64_t count);

    /// The stored size of the blocks that were copied.
    [[nodiscard]] std::uint64_t copied_bytes() const { return copied_bytes_; }

private:
    /// Copies the block's records from `next` on. `stored` are its bytes, as first read.
    Result<void> copy(std::string_view key, const BlockRef& ref, Sequence next,
                      std::string_view stored);
    /// Writes the block's records from `first` on as a new block, so that the bytes of the freed
    /// ones are gone. Returns false if the block is damaged.
    Result<bool> copy_tail(std::string_view key, const BlockRef& ref, Sequence first,
                           std::string_view stored);
    Result<void> add(std::string_view key, BlockRef ref, std::string_view stored,
                     std::uint64_t checksum);
    /// Deals with damage that has taken the key's next `count` sequences.
    Result<void> lose(std::string_view key, std::uint64_t count);

    Log& source_;
    FramePacker& packer_;
    Repaired* repaired_;
    Buffer reread_;
    BlockDecoder decoder_;
    Compressor compressor_;
    std::uint64_t copied_bytes_ = 0;
};

}  // namespace streamfile::detail
