#pragma once

#include "runtime/file_broker/file/file_monitor.hpp"
#include "runtime/file_broker/ownership/ownership.hpp"
#include "runtime/tasks/clock_watch.hpp"

namespace streamfile::detail {

/// The task that looks after a file's subscriptions as a whole. It lets standbys take over when
/// another app lets go of a subscription, tells them when the wall clock steps, ends them all as
/// `FileBrokerOptions::until` says, and steps the `FileMonitor`. Thread-safe.
class Supervisor final : public Task {
public:
    Supervisor(std::shared_ptr<SharedFile> file, const AppEnvironment& environment);

    /// The locks of the file's subscriptions, or null if no other process can reach the file.
    Result<std::shared_ptr<const SubscriptionLocks>> locks();
    /// Adds a subscription that has been started.
    Result<void> add(const std::shared_ptr<Ownership>& owner);
    /// The other subscriptions do not end before this one is over.
    void add_replay(std::shared_ptr<const Status> status);

    Step step(Instant now, std::size_t limit) override;
    /// Only `note_change` may be called while this task is being stepped.
    [[nodiscard]] FileMonitor& monitor() { return monitor_; }

private:
    using Owners = std::vector<std::shared_ptr<Ownership>>;

    Result<void> watch_clock() SF_REQUIRES(mutex_);
    /// Returns when to try again.
    Instant let_standbys_try(Instant now);
    /// Ends all subscriptions together, if none has anything left to do and every replay is over.
    /// Returns whether it did.
    Result<bool> end_if_all_idle();

    const std::shared_ptr<SharedFile> file_;
    const std::shared_ptr<Scheduler> scheduler_;
    const bool takes_locks_;
    /// True if the engine has no threads, so that this task must run the engine's background work.
    const bool drives_engine_;
    FileMonitor monitor_;
    /// The subscription that had work left at the last look. Only `step` uses it.
    std::weak_ptr<Ownership> last_busy_;

    Mutex mutex_;
    std::shared_ptr<const SubscriptionLocks> locks_ SF_GUARDED_BY(mutex_);
    LockWatch lock_watch_ SF_GUARDED_BY(mutex_);
    ClockWatch clock_watch_ SF_GUARDED_BY(mutex_);
    /// Subscriptions that are gone are dropped from these lists as they are met.
    std::vector<std::weak_ptr<Ownership>> owners_ SF_GUARDED_BY(mutex_);
    std::vector<std::weak_ptr<Ownership>> standbys_ SF_GUARDED_BY(mutex_);
    std::vector<std::shared_ptr<const Status>> replays_ SF_GUARDED_BY(mutex_);
};

}  // namespace streamfile::detail
