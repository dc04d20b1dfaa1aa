#pragma once

#include "engine/write/appender.hpp"
#include "engine/write/write_lock.hpp"
#include "engine/write/write_queue.hpp"

#include <functional>

namespace streamfile::detail {

/// The work that one thread at a time does for all: locking the file, writing to it, and unlocking
/// it. A thread that needs such work done, and finds that there is no leader, calls one of these
/// functions and is the leader until it returns. So a lone commit meets no other thread.
///
/// Each function must be called when the queue has no leader. It releases the queue's mutex during
/// I/O, and never returns with a write outstanding.
class Leader {
public:
    using Work = std::function<Result<void>(Appender&)>;
    static constexpr std::uint64_t all_drafts = UINT64_MAX;

    explicit Leader(LiveLog& live) : write_lock_(live), appender_(live.options().compression) {}

    /// Takes the write lock, which the handle must not have. After success the caller must go on to
    /// one of the other functions or add a commit, or nothing would release the lock.
    Result<void> acquire(WriteQueue& queue, std::chrono::milliseconds timeout)
        SF_REQUIRES(queue.mutex);

    /// Writes the drafts up to the one numbered `goal`, and any checkpoint or slot that is due.
    /// Then releases the write lock, unless it is worth keeping. A failure is left in the drafts.
    void write(WriteQueue& queue, std::uint64_t goal) SF_REQUIRES(queue.mutex);

    /// Takes the write lock just to write the slot that is due. If another handle has the lock,
    /// this does not wait, which would hold up commits, but schedules another try.
    void lock_and_record(WriteQueue& queue) SF_REQUIRES(queue.mutex);

    // For the rest the handle must have the write lock, and an empty backlog.

    /// Runs `work`, and releases the write lock.
    Result<void> run_exclusively(WriteQueue& queue, const Work& work) SF_REQUIRES(queue.mutex);
    /// Leaves the file quick to open and no larger than it need be, and releases the write lock.
    Result<void> write_closing_checkpoint(WriteQueue& queue) SF_REQUIRES(queue.mutex);
    /// Releases the write lock, and writes nothing.
    void release_unused(WriteQueue& queue) SF_REQUIRES(queue.mutex);

private:
    /// Returns the time at which it found nothing more to do.
    Result<Instant> write_drafts(WriteQueue& queue, std::uint64_t goal) SF_REQUIRES(queue.mutex);
    void finish_written_drafts(WriteQueue& queue, Instant now) SF_REQUIRES(queue.mutex);
    void fail_backlog(WriteQueue& queue, const Error& error) SF_REQUIRES(queue.mutex);
    void release(WriteQueue& queue) SF_REQUIRES(queue.mutex);
    [[nodiscard]] Offset written_end() const { return appender_.log().own_catalog().end().offset; }

    // Only the thread that is the leader uses these.
    WriteLock write_lock_;
    Appender appender_;
};

}  // namespace streamfile::detail
