#pragma once

#include "engine/io/shared_memory.hpp"
#include "format/file/frame.hpp"

#include <array>
#include <atomic>
#include <memory>
#include <optional>

namespace streamfile::detail {

/// Identifies a frame. The checksum ties it to one physical file, and to what was written there.
struct FrameId {
    Offset offset{};
    std::uint64_t checksum = 0;

    bool operator==(const FrameId&) const = default;
};

/// The memory in the lock file through which writers wake followers, and take turns. All that it
/// holds is a hint: a writer may die at any point, may not know of the page, or may have another.
/// Thread-safe.
class SharedPage {
public:
    using Word = SharedMemory::Word;
    static constexpr std::size_t word_bits = 32;
    /// One bit for each follower that can be registered.
    using FollowerSet = std::array<Word, 8>;

    struct SharedFrameId {
        std::atomic<Offset> offset;
        std::atomic<std::uint64_t> checksum;

        /// The two halves may be of different frames. The result then matches no frame.
        [[nodiscard]] FrameId load() const { return {offset, checksum}; }
        void store(const FrameId& id) {
            offset.store(id.offset, std::memory_order_release);
            checksum.store(id.checksum, std::memory_order_release);
        }
    };

    /// The runtime names here a message whose handler is running. The engine does not use marks.
    struct Mark {
        std::atomic<std::uint64_t> owner;
        std::atomic<std::uint64_t> message;
    };

    /// See "The shared page" in docs/format.md.
    struct Layout {
        /// The last frame for which a writer has woken all whom it concerns, and where it ends.
        SharedFrameId announced;
        std::atomic<Offset> announced_end;
        /// The table frame of the newest checkpoint, synced or not.
        SharedFrameId checkpoint;
        /// A writer changes this between its write and its look at `armed`, and a follower between
        /// arming and its look at the file. So at least one of them sees what the other did.
        Word barrier;
        Word next_ticket;
        /// The followers that want to be woken.
        alignas(64) FollowerSet armed;
        /// The queue for the write lock. A writer's word, by its ticket, is 1 while it waits.
        alignas(4096) std::array<Word, 1024> places;
        /// A Bloom filter of topics for each follower. Each row has one bit of every filter, so a
        /// writer tests them all at once.
        std::array<FollowerSet, 4096> filters;
        std::array<Mark, 16384> marks;
    };

    explicit SharedPage(std::unique_ptr<SharedMemory> memory)
        : memory_(std::move(memory)), old_checkpoint_(layout().checkpoint.load()) {}

    [[nodiscard]] SharedMemory& memory() const { return *memory_; }
    [[nodiscard]] Layout& layout() const { return *static_cast<Layout*>(memory_->address()); }

    /// The newest checkpoint, if a writer has announced one since this object was made. That writer
    /// has seen all earlier frames whole. An older announcement proves nothing, because a power cut
    /// may have come in between.
    [[nodiscard]] std::optional<FrameId> fresh_checkpoint() const {
        const FrameId newest = layout().checkpoint.load();
        if (newest.offset == old_checkpoint_.offset ||
            newest.checksum == old_checkpoint_.checksum) {
            return std::nullopt;
        }
        return newest;
    }

private:
    std::unique_ptr<SharedMemory> memory_;
    FrameId old_checkpoint_;
};

static_assert(std::atomic<Offset>::is_always_lock_free);
static_assert(sizeof(SharedPage::Layout) == 392 << 10);

}  // namespace streamfile::detail
