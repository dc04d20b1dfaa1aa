#pragma once

#include "engine/log/frame_reader.hpp"
#include "engine/log/live_log.hpp"

namespace streamfile::detail {

/// The start of a frame, in the physical file that has this salt.
struct WalkPlace {
    std::uint64_t salt = 0;
    Offset frame = first_frame_offset;

    bool operator==(const WalkPlace&) const = default;
};

/// Goes through the blocks of all keys in the order of the file, to learn which keys have got
/// records. Unlike a `LogReader` it keeps nothing for each key, so it cannot tell what a hole has
/// taken. One thread at a time.
class BlockWalk {
public:
    enum class Step : std::uint8_t {
        block,
        /// The walk has passed bytes that it could not read, which may have held any blocks. It
        /// passes silently over those that, by the totals of the frames around them, held none.
        hole,
        end,
    };

    /// If `place` is not in the current file, the walk starts at the first frame.
    BlockWalk(std::shared_ptr<LiveLog> live, WalkPlace place);

    /// Catches up with other handles. After a compaction or a rewind, the walk starts over.
    Result<void> refresh();
    /// Takes a step, within the frames that the handle knows of.
    Result<Step> next();
    /// The block of the last step. It is valid until the next.
    [[nodiscard]] const FrameBlock& block() const { return walk_->frame().blocks[taken_ - 1]; }
    /// Puts that block into the decoder, once it is as durable as `visibility` asks. Returns false
    /// if the block may be freed, damaged or lost. A `LogReader` can tell which.
    Result<bool> open(BlockDecoder& decoder, Durability visibility);

    /// A walk that starts here meets the block of the last step again, and all that follow.
    [[nodiscard]] WalkPlace place() const { return {log_->header().salt, frame_}; }
    /// Where the frames end that the handle knows of.
    [[nodiscard]] WalkPlace end() const { return {log_->header().salt, log_->end()}; }
    void move_to(WalkPlace place);
    /// Unlike `move_to(end())`, this lets the walk judge a hole that starts there.
    void move_to_end();

private:
    std::shared_ptr<LiveLog> live_;
    std::shared_ptr<Log> log_;
    std::uint64_t rewinds_ = 0;
    std::unique_ptr<FrameWalk> walk_;
    /// The frame of the last block or, at the end, the next frame. After a hole it is the
    /// start of that hole, so that a walk which starts from `place` meets the hole again.
    Offset frame_{};
    Offset limit_{};
    /// The total of sequences at the end of the last frame that was passed, if that is known.
    std::optional<std::uint64_t> sequences_;
    /// Whether the walk has passed a hole, and not yet seen what follows it.
    bool is_in_hole_ = false;
    /// How many blocks the walk's frame has, and how many of them the steps have taken.
    std::size_t count_ = 0;
    std::size_t taken_ = 0;
};

}  // namespace streamfile::detail
