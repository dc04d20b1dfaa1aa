#pragma once

#include "runtime/tasks/task.hpp"

#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <unordered_map>
#include <vector>

namespace streamfile::detail {

/// Decides which task of an app is stepped next. It has no thread, clock or lock, and a task that
/// has nothing to do costs it nothing.
class Schedule {
public:
    /// Names a task. Ids rise in the order of `add`, and are not used again.
    using Id = std::uint64_t;

    /// At most `max_handling` steps of the role `handling` may run at once.
    explicit Schedule(std::size_t max_handling) : max_handling_(max_handling) {}

    /// Keeps `next` from choosing any task of the role `handling`. `ready` still lists them.
    void hold_back_handling() { max_handling_ = 0; }

    /// Adds a task, which starts out ready.
    Id add(Task::Needs needs);
    /// Makes sure that the task is not chosen again. Its running steps must still be ended.
    void remove(Id id);

    // These ignore a task that was removed.

    /// Makes the task ready, so that one more step of it begins.
    void wake(Id id);
    /// Makes the task ready no later than at `due`.
    void wake_at(Id id, Instant due);
    /// Says how many of the task's steps are stuck, and so no longer count towards any limit.
    void set_stuck(Id id, std::size_t count);

    /// Makes the tasks ready whose time has come.
    void wake_due(Instant now);
    [[nodiscard]] Instant next_due() const;

    /// The task that a free thread should step. Handlers come last, since the other tasks are brief
    /// or few. Tasks of equal priority take turns.
    [[nodiscard]] std::optional<Id> next() const;
    /// The ready tasks of one role, by priority and then by id.
    [[nodiscard]] std::vector<Id> ready(Task::Role role) const;
    /// The highest priority among the ready tasks that only `max_handling` holds back.
    [[nodiscard]] std::optional<int> waiting_priority() const;

    /// Notes that a step begins. Returns false, and does nothing, unless the task is ready.
    bool begin(Id id);
    /// Notes that the step which began at `start` has ended, and has asked for another at `next`.
    void end(Id id, Instant start, Instant next);

private:
    /// Whether the task is a handler's, its priority negated, and when it became ready.
    using Rank = std::tuple<bool, std::int64_t, std::uint64_t>;

    struct Entry {
        Task::Needs needs;
        std::size_t running = 0;
        std::size_t stuck = 0;
        /// Whether a step is to begin as soon as the task has room for one.
        bool is_wanted = true;
        bool is_removed = false;
        /// Its key in `queue_`, while it is ready.
        std::optional<Rank> rank = {};
        Instant due = Instant::max();

        /// The steps that count towards limits.
        [[nodiscard]] std::size_t busy() const { return running - std::min(running, stuck); }
    };

    /// Calls `change` with the task's entry, if it has one, and brings all else up to date.
    template <class Change>
    void update(Id id, const Change& change);

    std::size_t max_handling_;
    std::size_t handling_ = 0;
    Id last_id_ = 0;
    std::uint64_t last_turn_ = 0;
    std::unordered_map<Id, Entry> entries_;
    std::map<Rank, Id> queue_;
    std::set<std::pair<Instant, Id>> timers_;
};

}  // namespace streamfile::detail
