#pragma once

#include "engine/threads/mutex.hpp"
#include "runtime/tasks/wakeup.hpp"

#include <atomic>
#include <memory>
#include <vector>

namespace streamfile::detail {

/// Lets a delivery that may kill the process run with no other handler beside it. Nothing blocks:
/// whoever is turned away has their bell rung when it is worth asking again. Thread-safe.
class IsolationLock {
public:
    /// `alone` goes before `shared`.
    enum class Mode : std::uint8_t { shared, alone };

    /// The one that all apps of this process go through.
    static std::shared_ptr<IsolationLock> of_process();

    /// If this fails, the caller must ask again or withdraw.
    [[nodiscard]] bool try_enter(Mode mode, Wakeup& wakeup);
    void withdraw(Wakeup& wakeup);
    void leave();

    /// Whether those inside should leave, because someone waits to be alone.
    [[nodiscard]] bool wanted() const { return wanted_.load(std::memory_order_relaxed); }

private:
    void forget(Wakeup& wakeup) SF_REQUIRES(mutex_);
    void notify_waiters() SF_REQUIRES(mutex_);

    Mutex mutex_;
    std::size_t inside_ SF_GUARDED_BY(mutex_) = 0;
    Mode mode_ SF_GUARDED_BY(mutex_) = Mode::shared;
    std::vector<std::pair<Wakeup*, Mode>> waiters_ SF_GUARDED_BY(mutex_);
    std::atomic<bool> wanted_{false};
};

}  // namespace streamfile::detail
