#include "runtime/tasks/isolation_lock.hpp"

#include "engine/io/descriptor.hpp"

#include <algorithm>

namespace streamfile::detail {
namespace {

/// A suspect whose app is not being stepped keeps others out for this long beyond its own patience.
constexpr std::chrono::seconds grace_for_waiting_suspect{1};

}  // namespace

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

std::optional<IsolationLock::Pass> IsolationLock::try_enter(std::optional<Terms> alone,
                                                            const std::shared_ptr<Wakeup>& wakeup,
                                                            Instant now, Instant& next) {
    std::function<void()> evicted;
    const std::optional<Pass> pass = enter(alone, wakeup, now, next, evicted);
    if (evicted) evicted();
    return pass;
}

std::optional<IsolationLock::Pass> IsolationLock::enter(std::optional<Terms>& alone,
                                                        const std::shared_ptr<Wakeup>& wakeup,
                                                        Instant now, Instant& next,
                                                        std::function<void()>& evicted) {
    const Lock lock{mutex_};
    const auto can_be_alone = [&]() SF_REQUIRES(mutex_) {
        return alone && (evicted_ == 0 || alone->insists);
    };
    Instant wait_until = alone_until_.value_or(Instant{});
    if (!alone_until_ && can_be_alone() && holders_ > 0) {
        const auto waiting = suspects_.find(wakeup);
        wait_until = waiting == suspects_.end() ? after(now, alone->patience) : waiting->second;
    } else if (!alone_until_ && !alone) {
        for (const auto& [suspect, until] : suspects_) {
            wait_until = std::max(wait_until, after(until, grace_for_waiting_suspect));
        }
    }
    if (now < wait_until) {
        (alone ? suspects_ : sharers_)[wakeup] = wait_until;
        is_wanted_alone_ = !suspects_.empty();
        next = std::min(next, wait_until);
        return std::nullopt;
    }

    if (holders_ > 0 && (alone_until_ || can_be_alone())) {
        evicted_ += std::exchange(holders_, 0);
        ++generation_;
        alone_until_.reset();
        evicted.swap(on_eviction_);
        notify_waiters();
    }
    if (alone && can_be_alone()) {
        alone_until_ = after(now, alone->patience);
        on_eviction_.swap(alone->on_eviction);
    }
    ++holders_;
    stop_waiting(wakeup, alone.has_value());
    return Pass{generation_, alone_until_.has_value()};
}

void IsolationLock::withdraw(const std::shared_ptr<Wakeup>& wakeup) {
    const Lock lock{mutex_};
    stop_waiting(wakeup, false);
    stop_waiting(wakeup, true);
}

bool IsolationLock::leave(Pass pass) {
    // What this holds is destroyed after the mutex is released.
    std::function<void()> unused;
    const Lock lock{mutex_};
    if (pass.generation != generation_) {
        SF_ASSERT(evicted_ > 0);
        --evicted_;
        return false;
    }
    SF_ASSERT(holders_ > 0 && pass.is_alone == alone_until_.has_value());
    alone_until_.reset();
    unused.swap(on_eviction_);
    if (--holders_ == 0) notify_waiters();
    return pass.is_alone;
}

void IsolationLock::stop_waiting(const std::shared_ptr<Wakeup>& wakeup, bool was_for_suspect) {
    if ((was_for_suspect ? suspects_ : sharers_).erase(wakeup) == 0 || !was_for_suspect) return;
    is_wanted_alone_ = !suspects_.empty();
    if (!alone_until_) notify_waiters();
}

void IsolationLock::notify_waiters() {
    for (const auto& [waiter, until] : suspects_) waiter->notify();
    if (!suspects_.empty()) return;
    for (const auto& [waiter, until] : std::exchange(sharers_, {})) waiter->notify();
}

}  // namespace streamfile::detail
