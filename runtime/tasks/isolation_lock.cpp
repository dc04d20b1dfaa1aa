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
    // A forked child gets a new lock, because the inherited one may be held for handlers that run
    // only in the parent, and would never be released.
    if (!current.isolation || !current.process.is_current()) {
        current.process = {};
        current.isolation = std::make_shared<IsolationLock>();
    }
    return current.isolation;
}

bool IsolationLock::try_enter(Mode mode, Wakeup& wakeup) {
    const Lock lock{mutex_};
    const bool was_wanted = is_wanted_alone_;
    remove_waiter(wakeup);
    const bool admitted = mode == Mode::alone
                              ? holders_ == 0
                              : !is_wanted_alone_ && (holders_ == 0 || mode_ == Mode::shared);
    if (admitted) {
        ++holders_;
        mode_ = mode;
    } else {
        waiters_.emplace_back(&wakeup, mode);
        if (mode == Mode::alone) is_wanted_alone_ = true;
    }
    if (was_wanted && !is_wanted_alone_ && mode == Mode::shared) notify_waiters();
    return admitted;
}

void IsolationLock::withdraw(Wakeup& wakeup) {
    const Lock lock{mutex_};
    const bool was_wanted = is_wanted_alone_;
    remove_waiter(wakeup);
    if (was_wanted && !is_wanted_alone_) notify_waiters();
}

void IsolationLock::leave() {
    const Lock lock{mutex_};
    SF_ASSERT(holders_ > 0);
    SF_ASSERT(mode_ == Mode::shared || holders_ == 1);
    if (--holders_ == 0) notify_waiters();
}

void IsolationLock::remove_waiter(Wakeup& wakeup) {
    if (waiters_.empty()) return;
    std::erase_if(waiters_, [&](const auto& waiter) { return waiter.first == &wakeup; });
    is_wanted_alone_ =
        std::ranges::count(waiters_, Mode::alone, &std::pair<Wakeup*, Mode>::second) > 0;
}

void IsolationLock::notify_waiters() {
    for (const auto& waiter : waiters_) waiter.first->notify();
}

}  // namespace streamfile::detail
