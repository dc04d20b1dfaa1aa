#pragma once

#include "runtime/tasks/control.hpp"
#include "runtime/tasks/task.hpp"

#include <thread>

namespace streamfile::detail {

/// Drives one task on threads of its own. Destroying it joins them.
class TaskThreads {
public:
    /// The task's bell must be open.
    Result<void> start(const std::shared_ptr<Task>& task, const std::shared_ptr<Control>& control);

    /// Asks the threads to end after the step that they are in.
    void quit();
    void join();
    /// Lets threads that are stuck in a step go on alone. They keep the task alive.
    void detach();

    /// Whether the calling thread is one that drives a task of this app.
    static bool is_inside(const Control& control);

private:
    std::vector<std::jthread> threads_;
};

}  // namespace streamfile::detail
