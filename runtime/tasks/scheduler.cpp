#include "runtime/tasks/scheduler.hpp"

#include "format/errors/on_exit.hpp"
#include "format/errors/try.hpp"

namespace streamfile::detail {
namespace {

using Role = Task::Role;

/// The scheduler for which this thread is about to look for work anyway. The tasks that the thread
/// wakes meanwhile need no other thread.
thread_local const Scheduler* returning_to = nullptr;

}  // namespace

Scheduler::Scheduler(std::shared_ptr<Control> control, std::size_t max_handling)
    : control_(std::move(control)), schedule_(max_handling) {}

Result<void> Scheduler::open() {
    return events_.open();
}

void Scheduler::add(const std::shared_ptr<Task>& task) {
    const Lock lock{mutex_};
    if (is_closed_) return;
    const Id id = schedule_.add(task->needs());
    tasks_.emplace(id, task);
    ids_.emplace(task.get(), id);
    if (task->needs().role == Role::waking || task->needs().role == Role::service) {
        regulars_.insert(id);
    }
    task->wakeup().connect([self = weak_from_this(), id] {
        if (const std::shared_ptr<Scheduler> scheduler = self.lock()) scheduler->wake(id);
    });
    announce();
}

Result<void> Scheduler::add_input(const Task& task, Input input) {
    if (!events_.is_open() || input.descriptor < 0) return {};
    const Lock lock{mutex_};
    SF_TRY(events_.watch(input.descriptor, EventWait::first_input + inputs_.size(), true));
    inputs_.push_back({id_of(task), std::move(input)});
    return {};
}

void Scheduler::remove(const Task& task) {
    // The task is destroyed after the mutex is released.
    decltype(tasks_)::node_type removed;
    const Lock lock{mutex_};
    const Id id = id_of(task);
    schedule_.remove(id);
    removed = tasks_.extract(id);
    ids_.erase(&task);
    regulars_.erase(id);
}

void Scheduler::close() {
    decltype(tasks_) removed;
    const Lock lock{mutex_};
    is_closed_ = true;
    for (const auto& [id, task] : tasks_) schedule_.remove(id);
    removed.swap(tasks_);
    ids_.clear();
    regulars_.clear();
    if (events_.is_open()) events_.signal();
    while (other_steps_ > 0) step_ended_.wait(mutex_);
}

Schedule::Id Scheduler::id_of(const Task& task) const {
    const auto found = ids_.find(&task);
    return found == ids_.end() ? 0 : found->second;
}

void Scheduler::wake(Id id) {
    const Lock lock{mutex_};
    schedule_.wake(id);
    announce();
}

void Scheduler::wake_at(const Task& task, Instant due) {
    const Lock lock{mutex_};
    schedule_.wake_at(id_of(task), due);
    announce();
}

void Scheduler::set_stuck(const Task& task, std::size_t count) {
    const Lock lock{mutex_};
    schedule_.set_stuck(id_of(task), count);
    announce();
}

void Scheduler::announce() {
    const std::optional<int> priority = schedule_.waiting_priority();
    waiting_priority_.store(priority ? *priority : nobody_waits, std::memory_order_relaxed);
    if (has_lender_ && priority) announced_.notify_one();
    if (!events_.is_open() || returning_to == this) return;

    Instant due = schedule_.next_due();
    if (schedule_.next() && busy_until_ != Instant{}) {
        due = std::min(due, busy_until_);
    } else if (schedule_.next() && !std::exchange(is_signalled_, true)) {
        events_.signal();
    }
    if (due != std::exchange(timer_, due) && state_) state_ = events_.set_timer(due);
}

void Scheduler::note_events(const std::vector<EventWait::Tag>& tags) {
    for (const EventWait::Tag tag : tags) {
        if (tag == EventWait::signalled) {
            is_signalled_ = false;
        } else if (tag == EventWait::timer_fired) {
            // The timer may have been set again since it fired. No real time equals this one, so
            // the next `announce` sets it in any case.
            timer_ = Instant::min();
        } else {
            WatchedInput& watched = inputs_.at(tag - EventWait::first_input);
            watched.state = WatchedInput::State::fired;
            schedule_.wake(watched.task);
        }
    }
}

Result<Step> Scheduler::run_step(Id id, Instant now, std::size_t limit) {
    using State = WatchedInput::State;
    std::shared_ptr<Task> task = tasks_.at(id);
    const Role role = task->needs().role;
    const bool may_have_inputs = role == Role::waking || role == Role::service;
    std::vector<const Input*> fired;
    for (std::size_t index = 0; may_have_inputs && index < inputs_.size(); ++index) {
        WatchedInput& watched = inputs_[index];
        if (watched.task != id || watched.state != State::fired) continue;
        watched.state = State::drained;
        fired.push_back(&watched.input);
    }
    task->wakeup().reset();

    Step step;
    bool listens = false;
    if (role != Role::handling) ++other_steps_;
    const OnExit end_step{[&]() SF_UNCHECKED {
        schedule_.end(id, now, step.next);
        if (role != Role::handling && --other_steps_ == 0 && is_closed_) step_ended_.notify_all();
    }};
    {
        const Unlock unlock{mutex_};
        // If this is the last owner, the task must be destroyed with the mutex released.
        const std::shared_ptr<Task> stepped = std::move(task);
        const OnExit restore{[before = returning_to] { returning_to = before; }};
        if (role == Role::waking) returning_to = this;
        for (const Input* input : fired) input->drain();
        step = stepped->step(now, limit);
        listens = may_have_inputs && stepped->listens();
    }
    for (std::size_t index = 0; listens && !is_closed_ && index < inputs_.size(); ++index) {
        WatchedInput& watched = inputs_[index];
        if (watched.task != id || watched.state != State::drained) continue;
        watched.state = State::watched;
        SF_TRY(events_.watch(watched.input.descriptor, EventWait::first_input + index, false));
    }
    SF_TRY(state_);
    return step;
}

Result<Step> Scheduler::run_round(const std::function<Instant()>& now, std::size_t limit) {
    const Lock lock{mutex_};
    const Scheduler* const outer = std::exchange(returning_to, this);
    const OnExit end_round{[&]() SF_UNCHECKED {
        returning_to = outer;
        announce();
    }};
    if (events_.is_open()) note_events(SF_TRY(events_.take(std::chrono::milliseconds{0})));

    Step all;
    for (const Role role : {Role::waking, Role::handling, Role::upkeep, Role::service}) {
        schedule_.wake_due(now());
        for (const Id id : regulars_) {
            if (tasks_.at(id)->needs().role == role) schedule_.wake(id);
        }
        int least_priority = std::numeric_limits<int>::min();
        for (const Id id : schedule_.ready(role)) {
            const auto task = tasks_.find(id);
            if (task == tasks_.end()) continue;
            const int priority = task->second->needs().priority;
            if (priority < least_priority || !schedule_.begin(id)) continue;
            const Instant start = now();
            const Step step = SF_TRY(run_step(id, start, limit));
            if (step.work > 0 && step.next <= start) least_priority = priority;
            all.work += step.work;
        }
    }
    all.next = schedule_.next() ? Instant{} : schedule_.next_due();
    return all;
}

void Scheduler::leave_handling_to_lender() {
    const Lock lock{mutex_};
    schedule_.hold_back_handling();
}

Result<void> Scheduler::lend_thread(Instant deadline) {
    const Lock lock{mutex_};
    const auto is_ready = [this]() SF_REQUIRES(mutex_) {
        return schedule_.waiting_priority().has_value();
    };
    has_lender_ = true;
    if (!announced_.wait_until(mutex_, is_ready, deadline)) {
        // A message may be in the file although no thread of the pool has noticed it yet.
        for (const auto& [id, task] : tasks_) {
            if (task->needs().role == Role::handling) schedule_.wake(id);
        }
    }
    has_lender_ = false;
    const OnExit end_step{[this]() SF_UNCHECKED { announce(); }};
    const std::vector<Id> ready = schedule_.ready(Role::handling);
    if (ready.empty() || !schedule_.begin(ready.front())) return {};
    SF_TRY(run_step(ready.front(), Instant::clock::now(), 1));
    return {};
}

}  // namespace streamfile::detail
