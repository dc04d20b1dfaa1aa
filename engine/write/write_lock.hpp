#pragma once

#include "engine/log/live_log.hpp"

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

private:
    Result<void> wait_for_lock(std::chrono::milliseconds timeout);
    Result<void> lock_current_log(std::chrono::milliseconds timeout);

    LiveLog& live_;
    std::shared_ptr<Log> log_;
    /// When `should_yield` next asks the kernel whether another handle waits.
    Instant next_look_;
    bool is_yielding_ = false;
    /// After this handle has given up the write lock for another, it waits until this time before
    /// it tries to take the lock again. It stops waiting early if no other handle wants the lock.
    Instant not_before_;
};

}  // namespace streamfile::detail
