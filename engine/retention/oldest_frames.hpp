#pragma once

#include "engine/catalog/key_table.hpp"
#include "engine/log/pins.hpp"

// Finds the keys that the file's policy can free records of, in a file that has too many keys to
// look at each. The oldest records are in the oldest frames, so it walks those.
namespace streamfile::detail {

struct OldestFramesSearch {
    /// The frame to start at.
    Offset from = first_frame_offset;
    /// The walk goes on until it has seen this many bytes that can be freed, and for as long as it
    /// meets blocks that have aged from before `expired_before`.
    std::uint64_t wanted_bytes = 0;
    Timestamp expired_before = Timestamp::min();
    /// The pins that hold records back.
    const Pins& pins;
};

struct OldestFrames {
    /// The rows, without their blocks, of the keys that have a block in the frames which can be
    /// freed.
    std::vector<KeyRow> keys;
    /// Where the frames end.
    Offset end{};
    /// Whether that is the end of the log.
    bool reaches_log_end = false;
    /// Whether the walk has stopped early, to keep the step short.
    bool is_cut_short = false;
    /// The time that the oldest block of the frame at `end` ages from.
    Timestamp next_time = Timestamp::max();
};

Result<OldestFrames> find_oldest_frames(Log& log, const OldestFramesSearch& search);

}  // namespace streamfile::detail
