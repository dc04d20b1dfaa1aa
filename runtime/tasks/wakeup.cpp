#include "runtime/tasks/wakeup.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <vector>

namespace streamfile::detail {

void Wakeup::notify() {
    if (notified_.exchange(true) || !listening_) return;
    // This fails only when the counter is full, and then the descriptor is readable already.
    (void)eventfd_write(event_.get(), 1);
}

Result<void> Wakeup::open() {
    event_ = Descriptor{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    if (!event_) return system_failure(errno, "create", "an eventfd");
    return {};
}

Result<void> Wakeup::wait(Instant deadline, std::span<const Input> inputs) {
    SF_ASSERT(event_);
    const Lock lock{mutex_};
    const auto may_watch = [&]() SF_REQUIRES(mutex_) { return !has_watcher_; };
    if (!watcher_left_.wait_until(mutex_, may_watch, deadline)) return {};
    has_watcher_ = true;
    Result<void> slept;
    {
        const Unlock unlock{mutex_};
        slept = sleep(deadline, inputs);
    }
    has_watcher_ = false;
    watcher_left_.notify_one();
    return slept;
}

Result<void> Wakeup::sleep(Instant deadline, std::span<const Input> inputs) {
    thread_local std::vector<pollfd> watched;
    watched.clear();
    for (const Input& input : inputs) watched.push_back({input.descriptor, POLLIN, 0});
    watched.push_back({event_.get(), POLLIN, 0});

    const auto left = std::max(deadline - Instant::clock::now(), Instant::duration::zero());
    const auto seconds = std::chrono::floor<std::chrono::seconds>(left);
    const timespec timeout{seconds.count(), (left - seconds).count()};

    listening_ = true;
    const int ready = notified_ ? 0
                                : ppoll(watched.data(), watched.size(),
                                        deadline == Instant::max() ? nullptr : &timeout, nullptr);
    listening_ = false;
    if (ready < 0 && errno != EINTR) return system_failure(errno, "wait on", "an eventfd");

    for (std::size_t index = 0; index < inputs.size(); ++index) {
        if (watched[index].revents != 0) inputs[index].drain();
    }
    if (watched.back().revents != 0) drain_event();
    notified_.exchange(false);
    return {};
}

Input Wakeup::listen() {
    SF_ASSERT(event_);
    listening_ = true;
    notified_ = false;
    notify();
    return {event_.get(), [this] {
                drain_event();
                notified_.exchange(false);
            }};
}

void Wakeup::drain_event() {
    // This fails only when there is nothing to read.
    eventfd_t count = 0;
    (void)eventfd_read(event_.get(), &count);
}

}  // namespace streamfile::detail
