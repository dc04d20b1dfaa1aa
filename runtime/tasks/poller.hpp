#pragma once

#include "runtime/tasks/task.hpp"

namespace streamfile::detail {

/// Drives tasks from a host's event loop, behind one descriptor.
class Poller {
public:
    /// Creates the descriptor. Call `Wakeup::open` for each task first.
    Result<void> open(std::vector<std::shared_ptr<Task>> tasks);

    /// Readable whenever a task may have work.
    [[nodiscard]] int descriptor() const { return epoll_.get(); }
    /// Steps each task once, and returns how much work they did. One thread at a time.
    Result<std::size_t> poll(std::size_t limit);

private:
    Result<void> watch(Input input);
    /// Drains the inputs that are readable, and returns whether there were any.
    Result<bool> drain_ready();
    Result<void> set_timer(Instant deadline);

    std::vector<std::shared_ptr<Task>> tasks_;
    std::vector<Input> inputs_;
    Descriptor epoll_;
    Descriptor timer_;
};

}  // namespace streamfile::detail
