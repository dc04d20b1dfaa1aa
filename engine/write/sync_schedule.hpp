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
        // The other half of the interval is left for the sync itself.
        : sync_delay_(std::min(sync_interval, longest_interval) / 2) {}

    /// The end of the last frame that this handle has written.
    [[nodiscard]] Offset written() const { return written_; }
    [[nodiscard]] bool has_written() const { return written_ != Offset{0}; }
    /// These are `Instant::max()` if nothing is due.
    [[nodiscard]] Instant sync_due() const { return sync_due_; }
    [[nodiscard]] Instant record_due() const { return record_due_; }

    /// Schedules the sync of a draft that has just been written.
    void note_written(const Draft& draft, Offset end, Instant now) {
        // A thread that waits for a durable commit syncs it. The scheduled sync then finds nothing
        // to do, and only leads to a slot being written.
        std::chrono::nanoseconds delay = sync_delay_;
        if (draft.is_durable) delay = draft.is_submitted ? std::chrono::seconds{0} : record_delay;
        written_ = end;
        sync_due_ = std::min(sync_due_, after(now, delay));
    }
    /// Has frames that are not drafts, such as a checkpoint's, synced at once.
    void note_written_urgently(Offset end, Instant now) {
        written_ = end;
        sync_due_ = now;
    }
    /// Moves on to the successor of a file that was durable up to `old_durable`.
    void note_new_file(Offset old_durable) {
        if (!has_written()) return;
        // What was durable in the old file is durable in the new one. Anything else was lost by a
        // failed sync, so aim at an offset that is never durable, and the next sync reports that.
        written_ = old_durable >= written_ ? first_frame_offset : Offset{max_number};
    }

    void note_sync_started() { sync_due_ = Instant::max(); }
    void note_record_started() { record_due_ = Instant::max(); }
    /// Has a sync that has ended recorded shortly.
    void record_soon(Instant now) { record_due_ = std::min(record_due_, now + record_delay); }
    void record_at(Instant when) { record_due_ = when; }

private:
    /// A sync is recorded within 100 ms. Waiting for part of that lets one slot cover many syncs.
    static constexpr std::chrono::milliseconds record_delay{30};
    static constexpr std::chrono::milliseconds longest_interval = std::chrono::hours{24};

    std::chrono::milliseconds sync_delay_;
    Offset written_{};
    Instant sync_due_ = Instant::max();
    Instant record_due_ = Instant::max();
};

}  // namespace streamfile::detail
