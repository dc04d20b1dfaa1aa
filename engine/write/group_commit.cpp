#include "engine/write/group_commit.hpp"

#include <algorithm>
#include <utility>

namespace streamfile::detail {
namespace {

/// The time allowed for one thread to wake after a sync and commit again, which is ample for a
/// thread that commits in a tight loop. So that the threads which shared one sync can share the
/// next, the next is put off by up to this time for each of them. It is never put off for longer
/// than the last sync took.
constexpr std::chrono::microseconds return_time{20};

}  // namespace

void GroupCommit::join(Mutex& mutex, const Sync& sync) {
    try {
        if (!next_) next_ = std::make_shared<Group>();
    } catch (const std::bad_alloc&) {
        return sync();
    }
    const std::shared_ptr<Group> group = next_;
    ++group->waiters;
    for (bool is_timed_waiter = false; !group->is_done;) {
        if (is_under_way_) {
            group->changed.wait(mutex);
        } else if (group->waiters >= expected_waiters_ || clock_.now() >= deadline_) {
            SF_ASSERT(group == next_);
            run_sync(mutex, sync);
        } else if (is_timed_waiter || !std::exchange(group->has_timed_waiter, true)) {
            is_timed_waiter = true;
            group->changed.wait(mutex, deadline_);
        } else {
            group->changed.wait(mutex);
        }
    }
}

void GroupCommit::run_sync(Mutex& mutex, const Sync& sync) {
    const std::shared_ptr<Group> group = std::exchange(next_, nullptr);
    is_under_way_ = true;
    const Instant start = clock_.now();
    sync();
    const Instant end = clock_.now();
    is_under_way_ = false;
    group->is_done = true;

    const std::shared_ptr<Group> next = next_;
    expected_waiters_ = group->waiters + (next ? next->waiters : 0);
    deadline_ = end + std::min<Instant::duration>(end - start, group->waiters * return_time);
    // Notify without the mutex. Otherwise the threads that wake would at once block on it.
    const Unlock unlock{mutex};
    group->changed.notify_all();
    if (next) next->changed.notify_one();
}

}  // namespace streamfile::detail
