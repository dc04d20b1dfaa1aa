#include "runtime/tasks/isolation_lock.hpp"

#include <algorithm>

namespace streamfile::detail {

std::shared_ptr<IsolationLock> IsolationLock::of_process() {
    struct Current {
        Mutex mutex;
        ProcessStamp process SF_GUARDED_BY(mutex);
        std::shared_ptr<IsolationLock> isolation SF_GUARDED_BY(mutex);
    };
    static Current current;
    const Lock lock{current.mutex};
    // A forked child must not wait for handlers that were running in its parent.
    if (!current.isolation || !current.process.is_current()) {
        current.process = {};
        current.isolation = std::make_shared<IsolationLock>();
    }
    return current.isolation;
}

bool IsolationLock::try_enter(Mode mode, Wakeup& wakeup) {
    const Lock lock{mutex_};
    const bool was_wanted = wanted_;
    forget(wakeup);
    const bool admitted =
        mode == Mode::alone ? inside_ == 0 : !wanted_ && (inside_ == 0 || mode_ == Mode::shared);
    if (admitted) {
        ++inside_;
        mode_ = mode;
    } else {
        waiters_.emplace_back(&wakeup, mode);
        if (mode == Mode::alone) wanted_ = true;
    }
    if (was_wanted && !wanted_ && mode == Mode::shared) notify_waiters();
    return admitted;
}

void IsolationLock::withdraw(Wakeup& wakeup) {
    const Lock lock{mutex_};
    const bool was_wanted = wanted_;
    forget(wakeup);
    if (was_wanted && !wanted_) notify_waiters();
}

void IsolationLock::leave() {
    const Lock lock{mutex_};
    SF_ASSERT(inside_ > 0);
    SF_ASSERT(mode_ == Mode::shared || inside_ == 1);
    if (--inside_ == 0) notify_waiters();
}

void IsolationLock::forget(Wakeup& wakeup) {
    if (waiters_.empty()) return;
    std::erase_if(waiters_, [&](const auto& waiter) { return waiter.first == &wakeup; });
    wanted_ = std::ranges::count(waiters_, Mode::alone, &std::pair<Wakeup*, Mode>::second) > 0;
}

void IsolationLock::notify_waiters() {
    for (const auto& waiter : waiters_) waiter.first->notify();
}

}  // namespace streamfile::detail
