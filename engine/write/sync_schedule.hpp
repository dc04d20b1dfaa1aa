#pragma once

#include "engine/io/clock.hpp"
#include "engine/write/draft.hpp"

#include <algorithm>
#include <chrono>

namespace streamfile::detail {

/// Says when a writer's frames are next to be synced, and when a sync is next to be recorded in a
/// slot. It does neither itself. Not thread-safe.
class SyncSchedule {
public:
    explicit SyncSchedule(std::chrono::milliseconds sync_interval)
        // A sync starts after half of the interval, which leaves the other half for it to finish.
        : sync_delay_(std::min(sync_interval, longest_interval) / 2) {}

    /// The end of the last frame that this handle has written.
    [[nodiscard]] Offset written() const { return written_; }
    [[nodiscard]] bool has_written() const { return written_ != Offset{0}; }
    /// When the next sync and the next write of a slot are due. Each is `Instant::max()` if none is
    /// scheduled.
    [[nodiscard]] Instant sync_due() const { return sync_due_; }
    [[nodiscard]] Instant slot_due() const { return slot_due_; }

    /// Schedules the sync of a draft that has just been written.
    void note_written(const Draft& draft, Offset end, Instant now) {
        // A durable commit that came through `submit` may have no thread waiting for it, so its
        // sync is due at once. A durable commit from a blocking call is synced by its own thread.
        // It still gets a background sync after `slot_delay`, which finds nothing to sync but makes
        // the syncing thread schedule the write of a slot.
        std::chrono::nanoseconds delay = sync_delay_;
        if (draft.is_durable) delay = draft.is_submitted ? std::chrono::seconds{0} : slot_delay;
        written_ = end;
        sync_due_ = std::min(sync_due_, after(now, delay));
    }
    /// Schedules the sync of a frame that holds no durable commit, and ends at `end`.
    void note_written(Offset end, Instant now) {
        written_ = end;
        sync_due_ = std::min(sync_due_, after(now, sync_delay_));
    }
    /// Schedules an immediate sync for frames that do not come from drafts, such as a checkpoint.
    void note_written_urgently(Offset end, Instant now) {
        written_ = end;
        sync_due_ = now;
    }
    /// Call this when a repeat was acknowledged by frames that other handles wrote, up to `end`.
    void note_adopted(Offset end, bool is_durable, Instant now) {
        written_ = end;
        sync_due_ = std::min(sync_due_, is_durable ? now : after(now, sync_delay_));
    }
    /// Call this when compaction has replaced the file. The old file was durable up to
    /// `old_durable`.
    void note_new_file(Offset old_durable) {
        if (!has_written()) return;
        // If all our frames were durable in the old file, they are durable in the new one, and
        // nothing is left to sync. If some were not, a sync of the old file has failed. `written_`
        // is then set to an offset that never becomes durable, so that the next sync is not skipped
        // and reports that failure.
        written_ = old_durable >= written_ ? first_frame_offset : Offset{max_number};
    }

    void note_sync_started() { sync_due_ = Instant::max(); }
    void note_slot_write_started() { slot_due_ = Instant::max(); }
    /// Schedules the write of a slot for a sync that has ended, at most `slot_delay` from now.
    void write_slot_soon(Instant now) { slot_due_ = std::min(slot_due_, now + slot_delay); }
    void write_slot_at(Instant when) { slot_due_ = when; }

private:
    /// How long the write of a slot is put off after a sync, so that one write can record many
    /// syncs. It is well below the 100 ms within which a sync should be recorded.
    static constexpr std::chrono::milliseconds slot_delay{30};
    static constexpr std::chrono::milliseconds longest_interval = std::chrono::hours{24};

    std::chrono::milliseconds sync_delay_;
    Offset written_{};
    Instant sync_due_ = Instant::max();
    Instant slot_due_ = Instant::max();
};

}  // namespace streamfile::detail
