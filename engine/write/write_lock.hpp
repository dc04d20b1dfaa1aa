#pragma once

#include "engine/log/live_log.hpp"

namespace streamfile::detail {

/// Takes turns at the write lock with other handles. One thread at a time.
class WriteLock {
public:
    explicit WriteLock(LiveLog& live) : live_(live), log_(live.current()) {}

    /// Waits for the lock, for `timeout` at most, and takes over the log of the file that has the
    /// name now. After an error, call `release`.
    Result<std::shared_ptr<Log>> acquire(std::chrono::milliseconds timeout);
    /// Call only with no write in flight.
    void release();
    /// Whether the holder's turn is over because another handle waits. Cheap to ask often.
    bool should_yield(Instant now);

private:
    Result<void> wait_for_lock(std::chrono::milliseconds timeout);
    Result<void> take_over(std::chrono::milliseconds timeout);

    LiveLog& live_;
    std::shared_ptr<Log> log_;
    Instant next_look_;
    bool is_yielding_ = false;
    Instant not_before_;
};

}  // namespace streamfile::detail
