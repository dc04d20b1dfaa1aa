#include "runtime/tasks/clock_watch.hpp"

#include <sys/timerfd.h>
#include <cerrno>
#include <limits>

namespace streamfile::detail {

Result<void> ClockWatch::open() {
    timer_ = Descriptor{timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC | TFD_NONBLOCK)};
    if (!timer_) return system_failure(errno, "create", "a timerfd");
    return rearm();
}

Result<void> ClockWatch::rearm() const {
    // The timer never expires, and a step cancels it. Setting it again reports that with ECANCELED,
    // but takes effect.
    const itimerspec never{{}, {std::numeric_limits<std::time_t>::max(), 0}};
    constexpr int flags = TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET;
    if (timerfd_settime(timer_.get(), flags, &never, nullptr) == 0 || errno == ECANCELED) return {};
    return system_failure(errno, "set", "a timerfd");
}

}  // namespace streamfile::detail
