#pragma once

#include "runtime/tasks/scheduler.hpp"

#include <list>
#include <thread>

namespace streamfile::detail {

/// The threads of an app. They step whichever task the scheduler has next.
///
/// One thread is always free, to hear of inputs and times. When that one takes a task, it first
/// starts another. So a handler that blocks delays no other task. But while several threads are
/// busy in the library's own code, more would only compete with them, so no other thread joins
/// them, whether it is new or spare. A thread that has had no work for a while ends.
class Pool : public std::enable_shared_from_this<Pool> {
public:
    explicit Pool(std::shared_ptr<Scheduler> scheduler) : scheduler_(std::move(scheduler)) {}

    /// Starts the first threads. If one fails later, it stops the app.
    Result<void> start();
    /// Waits for the threads, which end once the scheduler is closed and their steps are over.
    void join();
    /// Lets the threads that are stuck in a handler end with the process.
    void detach();

    /// Whether the calling thread is one of this pool's.
    [[nodiscard]] bool is_inside() const;
    /// The calling thread sets this flag while it runs code that may block for any time.
    static std::atomic<bool>& blocking_flag();

private:
    struct Member {
        std::thread thread;
        /// The thread's `blocking_flag`, while it is in a step.
        const std::atomic<bool>* is_blocking = nullptr;
        Instant step_start;
    };
    using Members = std::list<Member>;

    Result<void> add_thread() SF_REQUIRES(scheduler_->mutex_);
    void run(Members::iterator self);
    /// Steps tasks until the scheduler is closed, or the thread is no longer needed.
    Result<void> serve(Member& self) SF_REQUIRES(scheduler_->mutex_);
    /// Returns whether the calling thread may take a task of this role. If it is the last free one,
    /// this starts a new thread. `goes_on` says that the caller has just ended a step other than a
    /// service's, so it is not joining the threads that work but is one of them.
    bool make_way(Task::Role role, Instant now, bool goes_on) SF_REQUIRES(scheduler_->mutex_);
    /// Whether enough threads are busy in the library's own code, and not all have stalled.
    [[nodiscard]] bool is_saturated(Instant now) const SF_REQUIRES(scheduler_->mutex_);
    std::vector<std::thread> take_threads();

    const std::shared_ptr<Scheduler> scheduler_;

    Members members_ SF_GUARDED_BY(scheduler_->mutex_);
    /// The last thread that has ended for lack of work. The next one to end joins it.
    std::thread retired_ SF_GUARDED_BY(scheduler_->mutex_);
    /// How many threads are not in a step.
    std::size_t free_ SF_GUARDED_BY(scheduler_->mutex_) = 0;
    /// A failure to start a thread, which is yet to be logged. Only the first is.
    std::optional<std::string> warning_ SF_GUARDED_BY(scheduler_->mutex_);
    bool has_warned_ SF_GUARDED_BY(scheduler_->mutex_) = false;
};

}  // namespace streamfile::detail
