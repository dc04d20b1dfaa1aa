#pragma once

#include "engine/log/live_log.hpp"
#include "engine/threads/mutex.hpp"
#include "engine/write/backlog.hpp"
#include "engine/write/byte_limits.hpp"
#include "engine/write/submit_failures.hpp"
#include "engine/write/sync_schedule.hpp"
#include "engine/write/writer_state.hpp"

#include <atomic>
#include <memory>

namespace streamfile::detail {

/// What a background thread of the writer sleeps on.
struct Alarm {
    Condition condition;
    /// When the thread will wake by itself. It is `Instant::min()` while the thread is awake.
    Instant wakes_at = Instant::max();
};

/// The state that producers (`Writer`), the `Leader` and the `WriterThreads` share, under one
/// mutex. The mutex is never held while the file is written or synced.
class WriteQueue {
public:
    explicit WriteQueue(std::shared_ptr<LiveLog> live);

    [[nodiscard]] LiveLog& live() const { return *live_; }
    [[nodiscard]] Instant now() const { return clock_.now(); }
    [[nodiscard]] bool has_threads() const { return live_->environment().threads; }

    [[nodiscard]] WriterState state() const SF_REQUIRES(mutex) { return state_; }
    /// Moves to the state that `event` leads to. If there was a leader and now is none, it notifies
    /// `progressed`.
    void apply(WriterEvent event) SF_REQUIRES(mutex);

    /// Whether the backlog holds submitted commits, which the writing thread will write.
    [[nodiscard]] bool has_background_backlog() const SF_REQUIRES(mutex);
    /// When the writing thread and the syncing thread next have work.
    [[nodiscard]] Instant writing_due() const SF_REQUIRES(mutex);
    [[nodiscard]] Instant syncing_due() const SF_REQUIRES(mutex);
    /// Call this whenever `writing_due` or `syncing_due` may have become earlier.
    void wake_threads() SF_REQUIRES(mutex);

    /// Syncs all that this handle has written. The mutex is released meanwhile.
    Result<void> sync_written() SF_REQUIRES(mutex);
    /// Call this after a sync. It schedules the write of a slot that says how far the file is
    /// synced.
    void schedule_record() SF_REQUIRES(mutex);

    /// Runs `work` with the mutex released, and turns running out of memory into an error.
    template <class Work>
    Result<void> unlocked(const Work& work) SF_REQUIRES(mutex) {
        const Unlock unlock{mutex};
        try {
            return work();
        } catch (const std::bad_alloc&) {
            return tl::unexpected(out_of_memory());
        }
    }
    static Error out_of_memory() { return {ErrorCode::io, "out of memory"}; }

    mutable Mutex mutex;
    /// Notified when a draft is finished, when a thread stops being the leader, and when the writer
    /// closes.
    Condition progressed;

    /// The log of the file that was last locked.
    std::shared_ptr<Log> log SF_GUARDED_BY(mutex);
    Backlog backlog SF_GUARDED_BY(mutex);
    ByteLimits limits SF_GUARDED_BY(mutex);
    SyncSchedule schedule SF_GUARDED_BY(mutex);
    SubmitFailures submit_failures SF_GUARDED_BY(mutex);
    /// Until this time the write lock is kept even with nothing to write.
    Instant keep_lock_until SF_GUARDED_BY(mutex);
    /// How many threads are between `Writer::keep_lock` and `Writer::stop_keeping_lock`.
    int lock_keepers SF_GUARDED_BY(mutex) = 0;
    Alarm writing_alarm SF_GUARDED_BY(mutex);
    Alarm syncing_alarm SF_GUARDED_BY(mutex);

    /// Whether the file had a retention policy when the write lock was last taken.
    std::atomic<bool> has_policies;
    /// Whether this handle has written a checkpoint that lists sorted runs.
    std::atomic<bool> has_runs{false};

private:
    std::shared_ptr<LiveLog> live_;
    Clock& clock_;
    WriterState state_ SF_GUARDED_BY(mutex) = WriterState::unlocked;
};

}  // namespace streamfile::detail
