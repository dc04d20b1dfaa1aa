#pragma once

#include "runtime/broker/connection.hpp"
#include "runtime/dispatch/rate_limiter.hpp"

namespace streamfile::detail {

/// Says whether a subscription's handler may be called now, by its `rate_limit` and by the
/// isolation lock. Thread-safe.
class Admission {
public:
    /// A share of the isolation lock, which a worker keeps from one call to the next.
    class Share {
    public:
        explicit Share(IsolationLock& lock) : lock_(lock) {}
        Share(const Share&) = delete;
        Share& operator=(const Share&) = delete;
        ~Share() { reset(); }

        [[nodiscard]] bool is_usable() const { return pass_ && !lock_.must_leave(*pass_); }
        void reset() {
            if (pass_) lock_.leave(*pass_);
            pass_.reset();
        }

    private:
        friend Admission;
        IsolationLock& lock_;
        std::optional<IsolationLock::Pass> pass_;
    };

    Admission(const Settings& settings, std::shared_ptr<Source> source,
              std::shared_ptr<Wakeup> wakeup, const AppEnvironment& environment);

    [[nodiscard]] IsolationLock& isolation() const { return *isolation_; }

    /// Returns whether the handler may be called for these messages. A suspect is then charged, if
    /// it is alone. Otherwise, try again at the next wakeup, or at `next`, which this lowers.
    bool admits(Deliveries deliveries, Share& share, Instant& next) {
        if (!limiter_ && !deliveries.front()->is_suspect && share.is_usable()) [[likely]]
            return true;
        return try_to_admit(deliveries, share, next);
    }
    /// Lets the others go on, once a suspect is settled or left unsettled.
    void release(Delivery& suspect);
    /// Stops waiting for the isolation lock.
    void withdraw() { isolation_->withdraw(wakeup_); }

private:
    bool try_to_admit(Deliveries deliveries, Share& share, Instant& next);
    bool isolate(Delivery& suspect, Instant now, Instant& next);

    const std::shared_ptr<Source> source_;
    const std::shared_ptr<Wakeup> wakeup_;
    const std::shared_ptr<IsolationLock> isolation_;
    const std::shared_ptr<Clock> clock_;

    /// Guards what `limiter_` points to.
    Mutex mutex_;
    const std::unique_ptr<RateGate> limiter_;
};

}  // namespace streamfile::detail
