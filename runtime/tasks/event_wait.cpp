#include "runtime/tasks/event_wait.hpp"

#include "format/errors/try.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <algorithm>
#include <array>

namespace streamfile::detail {
namespace {

Result<void> control_epoll(const Descriptor& epoll, int operation, int descriptor,
                           std::uint32_t mode, EventWait::Tag tag) {
    epoll_event event{.events = EPOLLIN | mode, .data = {.u64 = tag}};
    if (epoll_ctl(epoll.get(), operation, descriptor, &event) == 0) return {};
    return system_failure(errno, "add to", "an epoll instance");
}

}  // namespace

Result<void> EventWait::open() {
    signal_ = Descriptor{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    if (!signal_) return system_failure(errno, "create", "an eventfd");
    timer_ = Descriptor{timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)};
    if (!timer_) return system_failure(errno, "create", "a timerfd");
    epoll_ = Descriptor{epoll_create1(EPOLL_CLOEXEC)};
    if (!epoll_) return system_failure(errno, "create", "an epoll instance");
    // These two are edge-triggered, so they never have to be read.
    SF_TRY(control_epoll(epoll_, EPOLL_CTL_ADD, signal_.get(), EPOLLET, signalled));
    return control_epoll(epoll_, EPOLL_CTL_ADD, timer_.get(), EPOLLET, timer_fired);
}

void EventWait::signal() const {
    // This fails only once the counter is full, which takes 2^64 signals.
    (void)eventfd_write(signal_.get(), 1);
}

Result<void> EventWait::set_timer(Instant due) const {
    itimerspec setting{};
    if (due != Instant::max()) {
        // A time of zero would turn the timer off.
        const auto time = std::max(due.time_since_epoch(), Instant::duration{1});
        const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
        setting.it_value = {seconds.count(), (time - seconds).count()};
    }
    if (timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &setting, nullptr) == 0) return {};
    return system_failure(errno, "set", "a timerfd");
}

Result<void> EventWait::watch(int descriptor, Tag tag, bool is_new) const {
    return control_epoll(epoll_, is_new ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, descriptor, EPOLLONESHOT,
                         tag);
}

Result<std::vector<EventWait::Tag>> EventWait::take(
    std::optional<std::chrono::milliseconds> timeout) const {
    std::array<epoll_event, 16> events{};
    const int count = epoll_wait(epoll_.get(), events.data(), events.size(),
                                 timeout ? static_cast<int>(timeout->count()) : -1);
    if (count < 0 && errno != EINTR) return system_failure(errno, "wait on", "an epoll instance");
    std::vector<Tag> tags;
    for (int index = 0; index < count; ++index) tags.push_back(Tag{events.at(index).data.u64});
    return tags;
}

}  // namespace streamfile::detail
