#include "tools/ctl/grace.hpp"

#include "tools/cli/diagnostics.hpp"

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <ctime>

namespace streamfile::tools {
namespace {

constexpr std::array numbers{SIGINT, SIGTERM};
/// Each sends its signal again, which then finds no handler.
std::array<timer_t, numbers.size()> timers;
std::atomic<bool> signalled{false};

void on_signal(int number) {
    const int saved = errno;
    signalled = true;
    const itimerspec grace{{}, {3, 0}};
    if (timer_settime(timers[number == numbers[0] ? 0 : 1], 0, &grace, nullptr) != 0) {
        (void)std::raise(number);
    }
    errno = saved;
}

}  // namespace

Result<void> delay_stop_signals() {
    for (std::size_t index = 0; index < numbers.size(); ++index) {
        sigevent again{};
        again.sigev_notify = SIGEV_SIGNAL;
        again.sigev_signo = numbers[index];
        struct sigaction action{};
        if (sigaction(numbers[index], nullptr, &action) != 0 ||
            timer_create(CLOCK_MONOTONIC, &again, &timers[index]) != 0) {
            return errno_failure(errno, "prepare for a signal");
        }
        if (action.sa_handler == SIG_IGN) continue;
        action.sa_handler = on_signal;
        action.sa_flags = SA_RESTART | SA_RESETHAND;
        if (sigaction(numbers[index], &action, nullptr) != 0) {
            return errno_failure(errno, "prepare for a signal");
        }
    }
    return {};
}

bool has_stop_signal() {
    return signalled;
}

}  // namespace streamfile::tools
