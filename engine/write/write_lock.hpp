#pragma once

#include "engine/log/log.hpp"

namespace streamfile::detail {

/// Takes turns at the write lock with other handles. One thread at a time.
class WriteLock {
public:
    explicit WriteLock(Log& log) : log_(log) {}

    /// Waits for the lock, for `timeout` at most, and takes the log over. After an error, call
    /// `release`.
    Result<void> acquire(std::chrono::milliseconds timeout);
    /// Call only with no write in flight.
    void release();
    /// Whether the holder's turn is over because another handle waits. Cheap to ask often.
    bool should_yield(Instant now);

private:
    Result<void> wait_for_lock(std::chrono::milliseconds timeout);

    Log& log_;
    Instant turn_ends_;
    bool is_yielding_ = false;
    Instant not_before_;
};

}  // namespace streamfile::detail
