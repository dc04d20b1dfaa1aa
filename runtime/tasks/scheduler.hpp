#pragma once

#include "engine/threads/mutex.hpp"
#include "runtime/tasks/control.hpp"
#include "runtime/tasks/event_wait.hpp"
#include "runtime/tasks/schedule.hpp"

#include <deque>
#include <limits>

namespace streamfile::detail {

/// Holds the tasks of an app, hears what wakes them, and steps them on the threads that ask it to:
/// those of a `Pool`, or the one thread of a host or a test. Thread-safe.
class Scheduler : public std::enable_shared_from_this<Scheduler> {
public:
    Scheduler(std::shared_ptr<Control> control, std::size_t max_handling);

    /// Creates the descriptor. Without this call, inputs and times wake nobody, and tasks run only
    /// in `run_round`.
    Result<void> open();
    /// Readable whenever a task may have work.
    [[nodiscard]] int descriptor() const { return events_.descriptor(); }

    /// Adds a task. Its first step is due at once.
    void add(const std::shared_ptr<Task>& task);
    /// Gives an input to a task that was added, has one thread, and stays until `close`.
    Result<void> add_input(const Task& task, Input input);
    /// Lets go of the task. Steps that have begun go on.
    void remove(const Task& task);
    /// Lets go of all tasks, and waits for the steps that have begun, except those of handlers.
    void close();

    /// Has the task stepped no later than at `due`, even while one of its steps is running.
    void wake_at(const Task& task, Instant due);
    /// See `Schedule::set_stuck`.
    void set_stuck(const Task& task, std::size_t count);
    /// Whether a handler of this priority should end its step, so that another gets the thread.
    [[nodiscard]] bool should_yield(int priority) const {
        return waiting_priority_.load(std::memory_order_relaxed) >= priority;
    }

    /// Steps each task that has work once, on the calling thread, and returns what they did. The
    /// handlers of a lower priority are left out while one of a higher priority has more to do.
    /// One thread at a time.
    Result<Step> run_round(const std::function<Instant()>& now, std::size_t limit);

    /// Keeps the pool's threads from calling handlers, so that only `lend_thread` does.
    void leave_handling_to_lender();
    /// Waits until a subscription may have a message, or until `deadline`, and then lets it make at
    /// most one call of its handler on the calling thread. One thread at a time.
    Result<void> lend_thread(Instant deadline);

private:
    friend class Pool;
    using Id = Schedule::Id;
    static constexpr std::int64_t nobody_waits = std::numeric_limits<std::int64_t>::min();

    struct WatchedInput {
        Id task = 0;
        Input input;
        /// An input that has fired is drained, and is then watched again once its task listens.
        enum class State : std::uint8_t { watched, fired, drained } state = State::watched;
    };

    void wake(Id id);
    [[nodiscard]] Id id_of(const Task& task) const SF_REQUIRES(mutex_);
    /// Wakes the tasks that the events are for.
    void note_events(const std::vector<EventWait::Tag>& tags) SF_REQUIRES(mutex_);
    /// Runs one step of a task for which `Schedule::begin` has succeeded.
    Result<Step> run_step(Id id, Instant now, std::size_t limit) SF_REQUIRES(mutex_);
    /// Call this after changing `schedule_`. It sets the timer, and wakes a thread if there is work
    /// for one.
    void announce() SF_REQUIRES(mutex_);

    const std::shared_ptr<Control> control_;
    /// Constant after `open`.
    EventWait events_;
    std::atomic<std::int64_t> waiting_priority_{nobody_waits};

    mutable Mutex mutex_;
    Schedule schedule_ SF_GUARDED_BY(mutex_);
    std::unordered_map<Id, std::shared_ptr<Task>> tasks_ SF_GUARDED_BY(mutex_);
    std::unordered_map<const Task*, Id> ids_ SF_GUARDED_BY(mutex_);
    /// The tasks of the roles `waking` and `service`, which are stepped in every round.
    std::set<Id> regulars_ SF_GUARDED_BY(mutex_);
    /// An input's tag is its index plus `EventWait::first_input`.
    std::deque<WatchedInput> inputs_ SF_GUARDED_BY(mutex_);
    /// How many steps are running, other than those of handlers.
    std::size_t other_steps_ SF_GUARDED_BY(mutex_) = 0;
    Condition step_ended_;
    /// Whether a thread waits in `lend_thread`, on `announced_`.
    bool has_lender_ SF_GUARDED_BY(mutex_) = false;
    Condition announced_;
    bool is_closed_ SF_GUARDED_BY(mutex_) = false;

    /// Whether a signal is on its way to a thread.
    bool is_signalled_ SF_GUARDED_BY(mutex_) = false;
    Instant timer_ SF_GUARDED_BY(mutex_) = Instant::max();
    /// Until this time no thread can take on more work, so a ready task only sets the timer.
    Instant busy_until_ SF_GUARDED_BY(mutex_){};
    /// A failure to set the timer, which the next step returns.
    Result<void> state_ SF_GUARDED_BY(mutex_);
};

}  // namespace streamfile::detail
