#pragma once

#include "engine/io/clock.hpp"
#include "runtime/tasks/wakeup.hpp"

#include <algorithm>
#include <cstdint>
#include <memory>

namespace streamfile::detail {

/// What one call of `Task::step` did, and when the next is due.
struct Step {
    /// How many items of work the step did, such as deliveries or commits.
    std::size_t work = 0;
    /// When to step again, unless the task's wakeup or one of its inputs asks for a step sooner.
    Instant next = Instant::max();

    Step& operator+=(Step other) {
        work += other.work;
        next = std::min(next, other.next);
        return *this;
    }
};

/// A part of a running app. It owns no thread, and never waits for messages or for time, so
/// threads, a host's event loop and a test can all drive it.
class Task {
public:
    /// On one thread, tasks take their turns in this order.
    enum class Role : std::uint8_t {
        /// It only wakes other tasks. Its thread goes on to step one of them.
        waking,
        /// It calls a subscription's handler, and counts towards `AppOptions::max_threads`.
        handling,
        /// It does brief work for one subscription. An app may have very many such tasks.
        upkeep,
        /// It serves a whole broker or app, and may block. It gets a thread when its turn comes.
        service,
    };

    /// How a task is to be scheduled.
    struct Needs {
        Role role = Role::service;
        /// How many threads may be in `step` at once.
        std::size_t threads = 1;
        /// Among tasks of one role, the one with the higher priority goes first.
        int priority = 0;
    };

    explicit Task(Needs needs, std::shared_ptr<Wakeup> wakeup = std::make_shared<Wakeup>())
        : needs_(needs), wakeup_(std::move(wakeup)) {}
    virtual ~Task() = default;

    /// Does the work that is due, and stops after about `limit` items. It is harmless to call this
    /// when there is no work.
    virtual Step step(Instant now, std::size_t limit) = 0;
    /// Whether the task's inputs should wake it until its next step. It is asked after each step.
    [[nodiscard]] virtual bool listens() const { return true; }

    [[nodiscard]] const Needs& needs() const { return needs_; }
    [[nodiscard]] Wakeup& wakeup() const { return *wakeup_; }
    [[nodiscard]] const std::shared_ptr<Wakeup>& shared_wakeup() const { return wakeup_; }

private:
    Needs needs_;
    std::shared_ptr<Wakeup> wakeup_;
};

/// A descriptor that wakes a task by becoming readable. `drain` makes it unreadable again, and is
/// called just before the task's step.
struct Input {
    int descriptor = -1;
    std::function<void()> drain;
};

}  // namespace streamfile::detail
