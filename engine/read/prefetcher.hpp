#pragma once

#include "engine/io/transfer_memory.hpp"
#include "engine/log/log.hpp"

#include <array>

namespace streamfile::detail {

/// Reads a log's bytes for a reader that goes through all of them in order.
///
/// Bytes that are in the page cache are read from there. From the first cache miss on, the bytes
/// ahead are fetched from the device in chunks, several at a time, without waiting for the frame
/// headers that say what they hold. Only durable bytes are fetched, since later bytes may still
/// change, and may not have reached the device.
class Prefetcher final : public ByteSource {
public:
    explicit Prefetcher(Log& log);

    /// This may wait for the disk even if `from` is `ReadFrom::cache`: it returns the requested
    /// bytes whether or not they are in the page cache.
    Result<std::size_t> read(Offset offset, std::span<char> into, ReadFrom from) override;
    std::optional<std::string_view> lend(Extent extent) override;
    Result<FileSize> size() override { return log_.file().size(); }
    Offset skip_zeros(Offset offset) override { return log_.file().skip_zeros(offset); }
    std::unique_ptr<IoQueue> queue() override { return nullptr; }

private:
    struct Chunk {
        /// The chunk's buffer. Once the read has ended, this is only the part that was filled,
        /// which is less than `chunk_bytes_` if the read failed.
        std::span<char> bytes;
        bool is_outstanding = false;
    };

    Chunk& chunk(std::uint64_t number) { return chunks_[number % chunks_.size()]; }
    [[nodiscard]] std::uint64_t number_at(Offset offset) const {
        return to_bytes(offset) / chunk_bytes_;
    }
    /// Copies bytes from the fetched chunks until one is missing, and returns the number of bytes
    /// copied.
    std::size_t copy_fetched(Offset offset, std::span<char> into);
    /// Releases the chunks before `number - 1`, and starts fetching chunks from `number` on.
    void move_to(std::uint64_t number);
    /// Waits until the chunk's read has ended.
    const Chunk& finish(std::uint64_t number);

    Log& log_;
    std::size_t chunk_bytes_;
    TransferMemory memory_{IoQueue::depth, chunk_bytes_};
    std::array<Chunk, IoQueue::depth> chunks_;
    /// The chunks from `first_` up to `end_` are held or outstanding. A chunk's number is its
    /// offset divided by `chunk_bytes_`.
    std::uint64_t first_ = 0;
    std::uint64_t end_ = 0;
    /// The number of bytes that the caller has read. It limits how far ahead chunks are fetched, so
    /// that a seek for one record reads little. It drops to one chunk when the caller jumps past
    /// the fetched chunks.
    std::uint64_t read_bytes_ = 0;
    bool has_asked_for_queue_ = false;
    /// Declared after `memory_`, so that its destructor waits for outstanding reads before their
    /// buffers are freed.
    std::unique_ptr<IoQueue> queue_;
};

}  // namespace streamfile::detail
