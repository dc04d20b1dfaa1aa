#include "runtime/tasks/task_threads.hpp"

#include "format/errors/try.hpp"
#include "format/text/name.hpp"

namespace streamfile::detail {
namespace {

constexpr std::size_t step_limit = 256;

/// The app whose task the current thread drives, if any.
thread_local const Control* driven_app = nullptr;

Result<void> drive(Task& task, const std::stop_token& quit) try {
    const std::stop_callback wake{quit, [&] { task.wakeup().notify(); }};
    const std::vector<Input> inputs = task.inputs();
    while (!quit.stop_requested()) {
        const Instant now = Instant::clock::now();
        const Step step = task.step(now, step_limit);
        if (step.next > now) SF_TRY(task.wakeup().wait(step.next, inputs));
    }
    return {};
} catch (const std::exception& exception) {
    return fail(ErrorCode::io, "a thread of the app failed: {}", quoted(exception.what()));
}

}  // namespace

Result<void> TaskThreads::start(const std::shared_ptr<Task>& task,
                                const std::shared_ptr<Control>& control) try {
    while (threads_.size() < task->threads()) {
        threads_.emplace_back([task, control](const std::stop_token& quit) {
            driven_app = control.get();
            if (auto driven = drive(*task, quit); !driven) control->fail(driven.error());
            // A notification wakes only one thread, so each thread that ends wakes the next.
            task->wakeup().notify();
        });
    }
    return {};
} catch (const std::system_error& error) {
    return fail(ErrorCode::io, "cannot start a thread: {}", error.what());
}

void TaskThreads::quit() {
    for (std::jthread& thread : threads_) thread.request_stop();
}

void TaskThreads::join() {
    quit();
    threads_.clear();
}

void TaskThreads::detach() {
    quit();
    for (std::jthread& thread : threads_) thread.detach();
    threads_.clear();
}

bool TaskThreads::is_inside(const Control& control) {
    return driven_app == &control;
}

}  // namespace streamfile::detail
