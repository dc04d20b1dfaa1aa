#pragma once

#include "engine/threads/mutex.hpp"
#include "runtime/tasks/wakeup.hpp"

#include <atomic>
#include <memory>
#include <vector>

namespace streamfile::detail {

/// A reader-writer lock around handlers. Ordinary deliveries share it, and a suspect takes it
/// alone, so that if the process dies, no other message can be the cause.
///
/// No call blocks. A task that is refused has its wakeup notified when it is worth trying again.
/// Thread-safe.
class IsolationLock {
public:
    /// While a task waits for `alone`, new requests for `shared` are refused.
    enum class Mode : std::uint8_t { shared, alone };

    /// The lock that all apps of this process use.
    static std::shared_ptr<IsolationLock> of_process();

    /// Takes the lock and returns true if it can. If it cannot, it keeps a pointer to `wakeup`, so
    /// the caller must later either try again or call `withdraw`.
    [[nodiscard]] bool try_enter(Mode mode, Wakeup& wakeup);
    /// Stops waiting for the lock. Does nothing if `wakeup` is not waiting.
    void withdraw(Wakeup& wakeup);
    /// Releases the lock after a successful `try_enter`. Any thread may do so.
    void leave();

    /// Whether a task waits to run alone, in which case the holders should leave soon.
    [[nodiscard]] bool is_wanted_alone() const {
        return is_wanted_alone_.load(std::memory_order_relaxed);
    }

private:
    void remove_waiter(Wakeup& wakeup) SF_REQUIRES(mutex_);
    void notify_waiters() SF_REQUIRES(mutex_);

    Mutex mutex_;
    std::size_t holders_ SF_GUARDED_BY(mutex_) = 0;
    Mode mode_ SF_GUARDED_BY(mutex_) = Mode::shared;
    std::vector<std::pair<Wakeup*, Mode>> waiters_ SF_GUARDED_BY(mutex_);
    /// Changes only under `mutex_`. It is atomic because it is read after every delivery.
    std::atomic<bool> is_wanted_alone_{false};
};

}  // namespace streamfile::detail
