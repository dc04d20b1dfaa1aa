#pragma once

#include "engine/io/transfer_memory.hpp"
#include "engine/log/log.hpp"

#include <array>

namespace streamfile::detail {

/// A log's bytes, for one who reads them all in order.
///
/// What the page cache has is read from there. From the first miss on, the bytes ahead are fetched
/// in chunks, several at a time and past the cache, before anyone knows which frames they hold.
/// Only what is synced is fetched: the rest may still change, or differ on the device.
class Prefetcher final : public ByteSource {
public:
    explicit Prefetcher(Log& log);

    /// Waits for what is missing, even if asked for the cache alone.
    Result<std::size_t> read(Offset offset, std::span<char> into, ReadFrom from) override;
    std::optional<std::string_view> lend(Extent extent) override;
    Result<FileSize> size() override { return log_.file().size(); }
    Offset skip_zeros(Offset offset) override { return log_.file().skip_zeros(offset); }
    std::unique_ptr<IoQueue> queue() override { return nullptr; }

private:
    struct Chunk {
        /// Short after a failure.
        std::span<char> bytes;
        bool is_in_flight = false;
    };

    Chunk& chunk(std::uint64_t number) { return chunks_[number % chunks_.size()]; }
    [[nodiscard]] std::uint64_t number_at(Offset offset) const {
        return to_bytes(offset) / chunk_bytes_;
    }
    /// Copies for as long as the chunks have the bytes, and gives their number.
    std::size_t copy_fetched(Offset offset, std::span<char> into);
    /// Lets go of the chunks well before this one, and starts on those after it.
    void move_to(std::uint64_t number);
    const Chunk& finish(std::uint64_t number);

    Log& log_;
    std::size_t chunk_bytes_;
    TransferMemory memory_{IoQueue::depth, chunk_bytes_};
    std::array<Chunk, IoQueue::depth> chunks_;
    /// The chunks that are held or in flight, numbered by their place in the file.
    std::uint64_t first_ = 0;
    std::uint64_t end_ = 0;
    /// No more is fetched ahead than has been read, so that a seek for one record reads little.
    std::uint64_t read_bytes_ = 0;
    bool has_asked_for_queue_ = false;
    /// After the memory, since it must be drained before that goes.
    std::unique_ptr<IoQueue> queue_;
};

}  // namespace streamfile::detail
