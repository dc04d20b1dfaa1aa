#pragma once

#include "engine/read/block_source.hpp"
#include "format/errors/assert.hpp"

#include <array>
#include <functional>

namespace streamfile::detail {

/// Reads the blocks that a `BlockSource` lists, with one read for each window of neighbouring
/// blocks. While the blocks are in the page cache it reads them just in time, into memory that
/// stays in the processor's cache. When they are not, it keeps several reads outstanding.
class ReadAhead {
public:
    struct Block {
        /// Null if the source has no more blocks.
        const WantedBlock* wanted = nullptr;
        /// The block's bytes, whose checksum has not been checked. They are incomplete if the file
        /// ends first.
        std::string_view stored;
    };
    /// Does what `ByteSource::lend` does, for bytes that the reader may have at hand.
    using Lend = std::function<std::optional<std::string_view>(Extent)>;

    ReadAhead(std::unique_ptr<BlockSource> source, Lend lend)
        : source_(std::move(source)), lend_(std::move(lend)) {}

    /// Returns the next block. It stays valid after `pop`, until `peek` is called again. After an
    /// error, the next call tries the same block again.
    Result<Block> peek() {
        const Block block = peek_if_read();
        return block.wanted != nullptr ? block : read_window();
    }
    /// Does `peek` if that needs no I/O, and otherwise returns no block.
    Block peek_if_read() {
        const Window& oldest = window(first_);
        if (first_ == end_ || !oldest.bytes || oldest.taken == oldest.blocks.size()) return {};
        const WantedBlock& wanted = oldest.blocks[oldest.taken];
        const std::size_t start =
            std::min(wanted.ref.offset - oldest.extent.begin, oldest.bytes->size());
        return {&wanted, oldest.bytes->substr(start, wanted.ref.size_bytes)};
    }
    void pop() {
        SF_ASSERT(first_ < end_ && window(first_).taken < window(first_).blocks.size());
        ++window(first_).taken;
    }

private:
    /// A stretch of the file that is read with one request, and the wanted blocks in it.
    struct Window {
        Extent extent;
        std::vector<WantedBlock> blocks;
        /// How many of the blocks have been popped.
        std::size_t taken = 0;
        Buffer memory;
        std::size_t filled_bytes = 0;
        /// Whether the window missed the page cache, and was read through the queue.
        bool was_cold = false;
        bool is_outstanding = false;
        /// The window's bytes, once they are read. The view points into `memory`, or to bytes that
        /// `ByteSource::lend` has returned.
        std::optional<std::string_view> bytes;

        /// The part that is still to be read.
        [[nodiscard]] std::span<char> rest() {
            return {memory.data() + filled_bytes, memory.size() - filled_bytes};
        }
    };

    Window& window(std::uint64_t number) { return windows_[number % windows_.size()]; }
    /// Does `peek` when the oldest window is used up, or is not read yet.
    Result<Block> read_window();
    /// Starts reading one more window. Returns false if the source has no more blocks, or if it
    /// fails while earlier windows are still in use.
    Result<bool> add_window();
    /// Takes blocks from the source for as long as they fit into the window.
    Result<void> gather(Window& added);
    void start_reading(Window& added);
    Result<void> finish_reading(Window& oldest);

    std::unique_ptr<BlockSource> source_;
    Lend lend_;
    /// The blocks that were taken from the source but did not fit into the last window. They start
    /// the next one.
    std::span<const WantedBlock> held_back_;
    std::array<Window, IoQueue::depth> windows_;
    /// The windows numbered from `first_` up to `end_` are in use.
    std::uint64_t first_ = 0;
    std::uint64_t end_ = 0;
    /// How many of the windows in use missed the page cache. Further windows are read ahead only
    /// while this is above zero.
    std::size_t cold_windows_ = 0;
    /// The total size of the windows in use.
    std::size_t held_bytes_ = 0;
    /// Reading ahead stops when `held_bytes_` reaches this. It grows as blocks are consumed, so
    /// that a seek for one record reads little.
    std::size_t allowed_bytes_ = 0;
    bool has_asked_for_queue_ = false;
    /// Declared after `windows_`, so that its destructor waits for outstanding reads before their
    /// buffers are freed.
    std::unique_ptr<IoQueue> queue_;
};

/// Reads a block from the device, bypassing the page cache. Callers give a block that has failed
/// its checks this second chance before they report damage. The result points into `memory`.
Result<std::string_view> reread(File& file, const BlockRef& ref, Buffer& memory);

}  // namespace streamfile::detail
