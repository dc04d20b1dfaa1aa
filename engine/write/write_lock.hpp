#pragma once

#include "engine/log/live_log.hpp"
#include "engine/share/lock_queue.hpp"

namespace streamfile::detail {

/// Takes and releases the write lock, so that handles which compete for it take turns. Only one
/// thread may use it at a time.
class WriteLock {
public:
    explicit WriteLock(LiveLog& live) : live_(live), log_(live.current()) {}

    /// Waits at most `timeout` for the lock of the file that the path leads to now, and returns
    /// that file's log, ready for writing. After an error, call `release`.
    Result<std::shared_ptr<Log>> acquire(std::chrono::milliseconds timeout);
    /// Releases the write lock. No write may be outstanding.
    void release();
    /// Whether this handle should release the write lock, because it has had its turn and another
    /// handle is waiting. It is cheap enough to call often.
    bool should_yield(Instant now);
    /// Whether other handles are asleep that will have to catch up with this one's frames.
    [[nodiscard]] bool is_followed() const { return is_followed_; }

private:
    Result<void> lock_current_log(std::chrono::milliseconds timeout);
    /// `lets_others_first` says not to try the lock before another handle has had the chance.
    Result<void> wait_for_lock(std::chrono::milliseconds timeout, bool lets_others_first);
    /// Sleeps for a while, and returns whether to try the lock now. The first in the queue tries it
    /// at `poll_at`.
    Result<bool> sleep_in_queue(const QueuePlace& place, Instant poll_at, Instant deadline);
    /// Looks whether the file has got a `SharedPage`, or another one, unless it has looked lately.
    void renew_page(Instant now);
    /// Prepares to announce frames, and returns the number of writers that wait.
    std::size_t look_at_page();

    LiveLog& live_;
    std::shared_ptr<Log> log_;
    std::shared_ptr<SharedPage> page_;
    Instant next_renewal_;
    /// How often `should_yield` was called, which is once or twice for each frame.
    std::uint64_t steps_ = 0;
    /// The last ticket with which this handle has left a gap for writers outside the queue.
    std::optional<std::uint32_t> gap_ticket_;
    bool has_lock_ = false;
    bool is_followed_ = false;
    /// When `should_yield` next asks the kernel whether another handle waits.
    Instant next_look_;
    bool is_yielding_ = false;
    /// After this handle has given up the write lock for another, it waits until this time before
    /// it tries to take the lock again. It stops waiting early once that handle has had it.
    Instant not_before_;
};

}  // namespace streamfile::detail
