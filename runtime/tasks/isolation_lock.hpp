#pragma once

#include "engine/io/clock.hpp"
#include "engine/threads/mutex.hpp"
#include "runtime/tasks/wakeup.hpp"

#include <atomic>
#include <map>
#include <memory>
#include <optional>

namespace streamfile::detail {

/// A reader-writer lock around handlers. Ordinary deliveries share it, and a suspect takes it
/// alone, so that if the process dies, no other message can be the cause.
///
/// Nobody waits for it without bound. A holder that has kept another waiting for too long is
/// *evicted*: it runs on, but no longer holds the lock. Until it has left, a suspect cannot be
/// alone, and so runs like any other message unless it insists.
///
/// No call blocks. Thread-safe.
class IsolationLock {
public:
    /// On what terms a suspect asks to run alone.
    struct Terms {
        /// How long it waits for the holders, and how long it may then keep others waiting.
        std::chrono::nanoseconds patience = std::chrono::seconds{1};
        /// Whether it wants to be the only holder even while evicted ones run on.
        bool insists = false;
        /// Called if it is evicted while it is alone, before the one that evicts it goes on.
        std::function<void()> on_eviction = {};
    };

    struct Pass {
        /// Each eviction starts a new generation.
        std::uint64_t generation = 0;
        bool is_alone = false;
    };

    /// The lock that all apps of this process use.
    static std::shared_ptr<IsolationLock> of_process();

    /// Takes the lock if it can: shared, or with `alone` for a suspect. Otherwise the caller should
    /// try again when `wakeup` is notified or at `next`, which this lowers, or call `withdraw`.
    [[nodiscard]] std::optional<Pass> try_enter(std::optional<Terms> alone,
                                                const std::shared_ptr<Wakeup>& wakeup, Instant now,
                                                Instant& next);
    /// Stops waiting for the lock. Does nothing if `wakeup` is not waiting.
    void withdraw(const std::shared_ptr<Wakeup>& wakeup);
    /// Gives a pass back, on any thread. Returns whether its holder was alone all the time.
    bool leave(Pass pass);

    /// Whether the holder of a shared pass should leave before it calls another handler.
    [[nodiscard]] bool must_leave(Pass pass) const {
        return is_wanted_alone_.load(std::memory_order_relaxed) ||
               generation_.load(std::memory_order_relaxed) != pass.generation;
    }

private:
    /// Each waiter, with the time at which it will evict the holders.
    using Waiters = std::map<std::shared_ptr<Wakeup>, Instant>;

    /// Does `try_enter`, but only moves the `on_eviction` that is to be called into `evicted`.
    std::optional<Pass> enter(std::optional<Terms>& alone, const std::shared_ptr<Wakeup>& wakeup,
                              Instant now, Instant& next, std::function<void()>& evicted);
    void stop_waiting(const std::shared_ptr<Wakeup>& wakeup, bool was_for_suspect)
        SF_REQUIRES(mutex_);
    void notify_waiters() SF_REQUIRES(mutex_);

    Mutex mutex_;
    std::size_t holders_ SF_GUARDED_BY(mutex_) = 0;
    std::size_t evicted_ SF_GUARDED_BY(mutex_) = 0;
    /// Set while a suspect holds the lock alone. From then on, whoever wants the lock evicts it.
    std::optional<Instant> alone_until_ SF_GUARDED_BY(mutex_);
    std::function<void()> on_eviction_ SF_GUARDED_BY(mutex_);
    Waiters suspects_ SF_GUARDED_BY(mutex_);
    Waiters sharers_ SF_GUARDED_BY(mutex_);

    // These change only under `mutex_`. They are atomic because they are read for every delivery.
    std::atomic<std::uint64_t> generation_{0};
    std::atomic<bool> is_wanted_alone_{false};
};

}  // namespace streamfile::detail
