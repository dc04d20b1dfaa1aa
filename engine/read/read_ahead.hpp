#pragma once

#include "engine/read/block_source.hpp"
#include "format/errors/assert.hpp"

#include <array>

namespace streamfile::detail {

/// Fetches the blocks of a source, neighbours in one read. While they are in the page cache it
/// reads just in time, into memory that stays in the processor's cache. When they are not, it keeps
/// several reads in flight.
class ReadAhead {
public:
    struct Block {
        WantedBlock wanted;
        /// Unchecked, and short if the file is.
        std::string_view stored;
    };

    explicit ReadAhead(std::unique_ptr<BlockSource> source) : source_(std::move(source)) {}

    /// The next block, or nothing if the source has no more. Its bytes last until the first `peek`
    /// after its `pop`. After an error, the next call tries the same block again.
    Result<std::optional<Block>> peek();
    void pop() {
        SF_ASSERT(first_ < end_ && window(first_).taken < window(first_).blocks.size());
        ++window(first_).taken;
    }

private:
    struct Window {
        Extent extent;
        std::vector<WantedBlock> blocks;
        std::size_t taken = 0;
        Buffer memory;
        std::size_t filled_bytes = 0;
        bool was_cold = false;
        bool is_in_flight = false;
        /// Once it is read. In `memory`, or lent by the source.
        std::optional<std::string_view> bytes;

        /// The part that is still to be read.
        [[nodiscard]] std::span<char> rest() {
            return {memory.data() + filled_bytes, memory.size() - filled_bytes};
        }
    };

    Window& window(std::uint64_t number) { return windows_[number % windows_.size()]; }
    /// False if the source has no more.
    Result<bool> add_window();
    Result<void> gather(Window& added);
    void start_reading(Window& added);
    Result<void> finish_reading(Window& oldest);

    std::unique_ptr<BlockSource> source_;
    /// Taken from the source, and too far off for the last window.
    std::optional<WantedBlock> held_back_;
    std::array<Window, IoQueue::depth> windows_;
    std::uint64_t first_ = 0;
    std::uint64_t end_ = 0;
    std::size_t cold_windows_ = 0;
    std::size_t held_bytes_ = 0;
    /// Reading ahead grows with what has been taken, so that a seek for one record reads little.
    std::size_t allowed_bytes_ = 0;
    bool has_asked_for_queue_ = false;
    /// After the windows, since it must be drained before their memory goes.
    std::unique_ptr<IoQueue> queue_;
};

/// Reads a block again, from the device, before it is called damage. The bytes lie in `memory`.
Result<std::string_view> reread(File& file, const BlockRef& ref, Buffer& memory);

}  // namespace streamfile::detail
