#pragma once

#include "engine/write/appender.hpp"
#include "engine/write/write_lock.hpp"
#include "engine/write/write_queue.hpp"

#include <functional>

namespace streamfile::detail {

/// Takes the write lock, writes to the file, and releases the lock, on behalf of all threads of a
/// handle. A thread that needs such work done, and finds that there is no leader, calls one of
/// these functions and is the leader until the function returns. So a lone commit is written by its
/// own thread, with no handover to another.
///
/// Each function must be called when the queue has no leader. It releases the queue's mutex during
/// I/O, and never returns with a write outstanding.
class Leader {
public:
    using Work = std::function<Result<void>(Appender&)>;
    static constexpr std::uint64_t all_drafts = UINT64_MAX;

    explicit Leader(LiveLog& live)
        : is_mapped_(live.options().mapped),
          write_lock_(live),
          appender_(live.options().compression) {}

    /// Takes the write lock, which the handle must not have. After success the caller must call one
    /// of the other functions or add a commit to the backlog. Otherwise nothing would release the
    /// lock.
    Result<void> acquire(WriteQueue& queue, std::chrono::milliseconds timeout)
        SF_REQUIRES(queue.mutex);

    /// Writes the drafts up to the one numbered `goal`, and any checkpoint or slot that is due.
    /// Then releases the write lock, unless drafts remain or more commits are expected soon. After
    /// a failure, each draft of the backlog has the error in its `FrameStatus`.
    void write(WriteQueue& queue, std::uint64_t goal) SF_REQUIRES(queue.mutex);

    /// Takes the write lock just to write the slot that is due. If another handle has the lock,
    /// this schedules another try instead of waiting, because waiting would hold up commits.
    void lock_and_write_slot(WriteQueue& queue) SF_REQUIRES(queue.mutex);

    // For the functions below, the handle must have the write lock and an empty backlog.

    /// Whether `bypass` may be called. The first frame in each page goes through `write`, which
    /// sees to checkpoints, slots and the reserve.
    [[nodiscard]] bool may_bypass(const WriteQueue& queue) const SF_REQUIRES(queue.mutex) {
        return queue.state() == WriterState::holding && appender_.can_write_short();
    }
    /// Publishes one small record as a short frame, without putting it into the backlog. Then
    /// releases the write lock, unless more commits are expected soon.
    Result<void> bypass(WriteQueue& queue, const Record& record, Sequence sequence, Instant now)
        SF_REQUIRES(queue.mutex);
    /// Runs `work`, and releases the write lock.
    Result<void> run_exclusively(WriteQueue& queue, const Work& work) SF_REQUIRES(queue.mutex);
    /// Writes a checkpoint so that the next open is quick, gives back the space that was allocated
    /// ahead, syncs, and records the sync in both slots. Then releases the write lock.
    Result<void> write_closing_checkpoint(WriteQueue& queue) SF_REQUIRES(queue.mutex);
    /// Releases the write lock, and writes nothing.
    void release_unused(WriteQueue& queue) SF_REQUIRES(queue.mutex);

private:
    /// Does the writing for `write`, until no draft up to `goal` is left and no slot is due.
    /// Returns the time at which it finished.
    Result<Instant> write_drafts(WriteQueue& queue, std::uint64_t goal) SF_REQUIRES(queue.mutex);
    void finish_written_drafts(WriteQueue& queue, Instant now) SF_REQUIRES(queue.mutex);
    void fail_backlog(WriteQueue& queue, const Error& error) SF_REQUIRES(queue.mutex);
    /// Stops being the leader, and releases the write lock if there is no reason to keep it.
    void step_down(WriteQueue& queue, Instant now) SF_REQUIRES(queue.mutex);
    void release(WriteQueue& queue) SF_REQUIRES(queue.mutex);
    bool should_yield(const WriteQueue& queue, Instant now) SF_REQUIRES(queue.mutex) {
        return queue.lock_keepers == 0 && write_lock_.should_yield(now);
    }
    [[nodiscard]] Offset written_end() const { return appender_.log().own_catalog().end().offset; }

    const bool is_mapped_;
    // Only the thread that is the leader uses these.
    WriteLock write_lock_;
    Appender appender_;
};

}  // namespace streamfile::detail
