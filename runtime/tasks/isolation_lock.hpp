#pragma once

#include "runtime/tasks/wakeup.hpp"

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
    void forget(Wakeup& wakeup);
    void notify_waiters();

    std::mutex mutex_;
    std::size_t inside_ = 0;
    Mode mode_ = Mode::shared;
    std::vector<std::pair<Wakeup*, Mode>> waiters_;
    std::atomic<bool> wanted_{false};
};

}  // namespace streamfile::detail
