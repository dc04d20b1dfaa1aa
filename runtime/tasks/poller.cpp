#include "runtime/tasks/poller.hpp"

#include "format/errors/assert.hpp"
#include "format/errors/try.hpp"

#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <algorithm>

namespace streamfile::detail {

Result<void> Poller::open(std::vector<std::shared_ptr<Task>> tasks) {
    tasks_ = std::move(tasks);
    epoll_ = Descriptor{epoll_create1(EPOLL_CLOEXEC)};
    if (!epoll_) return system_failure(errno, "create", "an epoll instance");
    timer_ = Descriptor{timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)};
    if (!timer_) return system_failure(errno, "create", "a timerfd");
    // The timer needs no drain function, because every `poll` calls `timerfd_settime`, which clears
    // any expiry.
    SF_TRY(watch({timer_.get(), [] {}}));
    for (const auto& task : tasks_) {
        SF_TRY(watch(task->wakeup().listen()));
        for (Input& input : task->inputs()) SF_TRY(watch(std::move(input)));
    }
    return {};
}

Result<std::size_t> Poller::poll(std::size_t limit) {
    SF_ASSERT(epoll_ && timer_);
    // Drain twice. Draining an input may notify a task's wakeup, which makes `epoll_` readable
    // again. The steps below will do that task's work anyway, so the second drain saves the host
    // from polling again for nothing.
    if (SF_TRY(drain_ready())) SF_TRY(drain_ready());
    Step all;
    for (const auto& task : tasks_) all += task->step(Instant::clock::now(), limit);
    SF_TRY(set_timer(all.next));
    return all.work;
}

Result<void> Poller::watch(Input input) {
    if (std::ranges::count(inputs_, input.descriptor, &Input::descriptor) > 0) return {};
    epoll_event event{.events = EPOLLIN, .data = {.u64 = inputs_.size()}};
    if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, input.descriptor, &event) != 0) {
        return system_failure(errno, "add to", "an epoll instance");
    }
    inputs_.push_back(std::move(input));
    return {};
}

Result<bool> Poller::drain_ready() {
    std::vector<epoll_event> events(inputs_.size());
    const int ready = uninterrupted([&] {
        return epoll_wait(epoll_.get(), events.data(), static_cast<int>(events.size()), 0);
    });
    if (ready < 0) return system_failure(errno, "read", "an epoll instance");
    for (int index = 0; index < ready; ++index) inputs_[events[index].data.u64].drain();
    return ready > 0;
}

Result<void> Poller::set_timer(Instant deadline) {
    itimerspec setting{};
    if (deadline != Instant::max()) {
        // A time of zero would turn the timer off.
        const auto time = std::max(deadline.time_since_epoch(), Instant::duration{1});
        const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
        setting.it_value = {seconds.count(), (time - seconds).count()};
    }
    if (timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &setting, nullptr) != 0) {
        return system_failure(errno, "set", "a timerfd");
    }
    return {};
}

}  // namespace streamfile::detail
