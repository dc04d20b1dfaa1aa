#pragma once

#include "engine/io/clock.hpp"
#include "engine/threads/mutex.hpp"

#include <functional>
#include <memory>

namespace streamfile::detail {

/// Lets threads that commit at the same time share one write and one sync.
///
/// Each sync waits a moment, so that the threads which shared the previous sync can commit again
/// and join it. Without that wait, threads that commit in a loop would split into two groups that
/// take turns, each waiting out the other's sync. A thread on its own never waits. The mutex that
/// is passed to `join` guards all fields of this class.
class GroupCommit {
public:
    using Sync = std::function<void()>;

    explicit GroupCommit(const Clock& clock) : clock_(clock) {}

    [[nodiscard]] bool is_under_way() const { return is_under_way_; }

    /// Waits for a sync that starts after this call. One thread of the group, perhaps this one,
    /// runs its own `sync` function on behalf of all. `sync` is called with the mutex held, and may
    /// release it for a while.
    void join(Mutex& mutex, const Sync& sync) SF_REQUIRES(mutex);

private:
    /// The threads that will share one sync.
    struct Group {
        std::size_t waiters = 0;
        /// Whether one of the waiters sleeps only until `deadline_`, so that it can start the sync
        /// then. One is enough, so the other waiters sleep with no deadline.
        bool has_timed_waiter = false;
        bool is_done = false;
        Condition changed;
    };

    void run_sync(Mutex& mutex, const Sync& sync) SF_REQUIRES(mutex);

    const Clock& clock_;
    /// The group that new threads join.
    std::shared_ptr<Group> next_;
    bool is_under_way_ = false;
    /// The next sync starts once this many threads wait for it, or at `deadline_` if that is
    /// sooner.
    std::size_t expected_waiters_ = 0;
    Instant deadline_;
};

}  // namespace streamfile::detail
