#pragma once

#include <streamfile/error.hpp>

#include "engine/io/clock.hpp"
#include "engine/io/descriptor.hpp"
#include "engine/threads/mutex.hpp"

#include <atomic>
#include <functional>
#include <span>

namespace streamfile::detail {

/// A descriptor that wakes a task by becoming readable. `drain` makes it unreadable again.
struct Input {
    int descriptor = -1;
    std::function<void()> drain;
};

/// Tells a task that it may have work. Each notification is followed by at least one step of the
/// task.
class Wakeup {
public:
    /// May be called from any thread, even before `open`. It makes a system call only if the task
    /// is asleep, or is driven through `listen`.
    void notify();

    /// Creates the eventfd. Call it before `wait` or `listen`.
    Result<void> open();

    /// Sleeps until a notification, a readable input or the deadline, and drains the inputs that
    /// are readable. If several threads wait, a notification wakes one of them.
    Result<void> wait(Instant deadline, std::span<const Input> inputs);

    /// For an event loop, which cannot call `wait`. Returns an input that every notification makes
    /// readable until it is drained. It starts out readable.
    Input listen();

private:
    Result<void> sleep(Instant deadline, std::span<const Input> inputs);
    void drain_event();

    std::atomic<bool> notified_{false};
    /// Whether a sleeping thread or a host's event loop is polling `event_`. If not, `notify` need
    /// not write to it.
    std::atomic<bool> listening_{false};
    /// Constant after `open`.
    Descriptor event_;

    // Of the threads in `wait`, only one, the watcher, polls the descriptors. The others wait on
    // `watcher_left_` to take its place.
    Mutex mutex_;
    Condition watcher_left_;
    bool has_watcher_ SF_GUARDED_BY(mutex_) = false;
};

}  // namespace streamfile::detail
