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
    /// Call only with no write outstanding.
    void release();
    /// Whether the holder's turn is over because another handle waits. Cheap to ask often.
    bool should_yield(Instant now);

private:
    Result<void> wait_for_lock(std::chrono::milliseconds timeout);
    Result<void> lock_current_log(std::chrono::milliseconds timeout);

    LiveLog& live_;
    std::shared_ptr<Log> log_;
    /// When `should_yield` next asks the kernel whether another handle waits.
    Instant next_look_;
    bool is_yielding_ = false;
    /// After yielding, the lock is not taken again before this time while another handle waits.
    Instant not_before_;
};

}  // namespace streamfile::detail
