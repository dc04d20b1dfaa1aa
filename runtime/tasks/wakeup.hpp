#pragma once

#include <streamfile/error.hpp>

#include "engine/io/clock.hpp"
#include "engine/io/descriptor.hpp"
#include "engine/threads/mutex.hpp"

#include <atomic>
#include <functional>
#include <span>

namespace streamfile::detail {

/// A descriptor that wakes a task, and what makes it unreadable again.
struct Input {
    int descriptor = -1;
    std::function<void()> drain;
};

/// Tells a task that it may have work. Each ring is followed by at least one step of the task.
/// Ringing makes a system call only if the task is asleep.
class Wakeup {
public:
    /// Any thread.
    void notify();

    /// Must come before `wait` or `listen`.
    Result<void> open();

    /// Sleeps until a ring, an input or the deadline, and drains the inputs that are ready. Of
    /// several threads that wait, one is woken.
    Result<void> wait(Instant deadline, std::span<const Input> inputs);

    /// Instead of `wait`: an input that is readable from any ring until it is drained.
    Input listen();

private:
    Result<void> sleep(Instant deadline, std::span<const Input> inputs);
    void silence();

    std::atomic<bool> rung_{false};
    std::atomic<bool> listening_{false};
    Descriptor event_;

    /// One waiter watches the descriptors, and the others wait for its place.
    Mutex mutex_;
    Condition place_free_;
    bool place_taken_ SF_GUARDED_BY(mutex_) = false;
};

}  // namespace streamfile::detail
