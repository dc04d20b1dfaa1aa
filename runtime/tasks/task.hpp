#pragma once

#include "runtime/tasks/wakeup.hpp"

#include <memory>
#include <vector>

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
    explicit Task(std::shared_ptr<Wakeup> wakeup) : wakeup_(std::move(wakeup)) {}
    virtual ~Task() = default;

    /// Does the work that is due, and stops after about `limit` items. It is harmless to call this
    /// when there is no work.
    virtual Step step(Instant now, std::size_t limit) = 0;
    /// How many threads may be in `step` at once.
    [[nodiscard]] virtual std::size_t threads() const { return 1; }
    /// The descriptors, besides its wakeup, on which the task's driver is to wait.
    [[nodiscard]] virtual std::vector<Input> inputs() { return {}; }

    [[nodiscard]] Wakeup& wakeup() const { return *wakeup_; }
    [[nodiscard]] const std::shared_ptr<Wakeup>& shared_wakeup() const { return wakeup_; }

private:
    std::shared_ptr<Wakeup> wakeup_;
};

}  // namespace streamfile::detail
