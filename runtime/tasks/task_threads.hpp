#pragma once

#include "runtime/tasks/control.hpp"
#include "runtime/tasks/task.hpp"

#include <thread>

namespace streamfile::detail {

/// Drives one task on threads of its own. Destroying it joins them.
class TaskThreads {
public:
    /// Starts `task->threads()` threads. The task's wakeup must be open already. If a thread fails,
    /// it stops the app through `control`.
    Result<void> start(const std::shared_ptr<Task>& task, const std::shared_ptr<Control>& control);

    /// Asks the threads to end after the step that they are in.
    void quit();
    /// Asks the threads to end, and waits until they have.
    void join();
    /// Asks the threads to end, and does not wait for any that are stuck in a step. Each keeps the
    /// task alive for as long as it runs.
    void detach();

    /// Whether the calling thread is one that drives a task of this app.
    static bool is_inside(const Control& control);

private:
    std::vector<std::jthread> threads_;
};

}  // namespace streamfile::detail
