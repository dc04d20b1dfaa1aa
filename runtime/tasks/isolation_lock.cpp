#include "runtime/tasks/isolation_lock.hpp"

#include <algorithm>

namespace streamfile::detail {

std::shared_ptr<IsolationLock> IsolationLock::of_process() {
    struct Current {
        std::mutex mutex;
        ProcessStamp process;
        std::shared_ptr<IsolationLock> gate;
    };
    static Current current;
    const std::scoped_lock lock{current.mutex};
    // A forked child must not wait for handlers that were running in its parent.
    if (!current.gate || !current.process.is_current()) {
        current.process = {};
        current.gate = std::make_shared<IsolationLock>();
    }
    return current.gate;
}

bool IsolationLock::try_enter(Mode mode, Wakeup& bell) {
    const std::scoped_lock lock{mutex_};
    const bool was_wanted = wanted_;
    forget(bell);
    const bool admitted =
        mode == Mode::alone ? inside_ == 0 : !wanted_ && (inside_ == 0 || mode_ == Mode::shared);
    if (admitted) {
        ++inside_;
        mode_ = mode;
    } else {
        waiters_.emplace_back(&bell, mode);
        if (mode == Mode::alone) wanted_ = true;
    }
    if (was_wanted && !wanted_ && mode == Mode::shared) ring_waiters();
    return admitted;
}

void IsolationLock::withdraw(Wakeup& bell) {
    const std::scoped_lock lock{mutex_};
    const bool was_wanted = wanted_;
    forget(bell);
    if (was_wanted && !wanted_) ring_waiters();
}

void IsolationLock::leave() {
    const std::scoped_lock lock{mutex_};
    if (--inside_ == 0) ring_waiters();
}

void IsolationLock::forget(Wakeup& bell) {
    if (waiters_.empty()) return;
    std::erase_if(waiters_, [&](const auto& waiter) { return waiter.first == &bell; });
    wanted_ = std::ranges::count(waiters_, Mode::alone, &std::pair<Wakeup*, Mode>::second) > 0;
}

void IsolationLock::ring_waiters() {
    for (const auto& waiter : waiters_) waiter.first->ring();
}

}  // namespace streamfile::detail
