#include "tools/ctl/grace.hpp"

#include "tools/cli/diagnostics.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <ctime>

namespace streamfile::tools {
namespace {

using GraceClock = std::chrono::steady_clock;

constexpr std::chrono::seconds longest_silence{3};
constexpr std::chrono::seconds longest_grace{30};

constexpr std::array numbers{SIGINT, SIGTERM};
/// One timer for each signal in `numbers`, which ends the process when the delay after that signal
/// is over. The timer sends the same signal again. This time the signal is fatal, because
/// `SA_RESETHAND` removed the handler when the signal first arrived.
std::array<timer_t, numbers.size()> timers;
std::atomic<int> stop_signal{0};
std::atomic<GraceClock::time_point> grace_end;
std::atomic<bool> waits_for_input{false};

void set_timer() {
    using std::chrono::nanoseconds;
    const int number = stop_signal;
    const nanoseconds left =
        std::clamp<nanoseconds>(grace_end.load() - GraceClock::now(), nanoseconds{1},
                                waits_for_input ? longest_silence : longest_grace);
    const auto seconds = std::chrono::floor<std::chrono::seconds>(left);
    const itimerspec once{{}, {seconds.count(), (left - seconds).count()}};
    if (timer_settime(timers[number == numbers[0] ? 0 : 1], 0, &once, nullptr) != 0) {
        (void)std::raise(number);
    }
}

void on_signal(int number) {
    const int saved = errno;
    if (stop_signal.exchange(number) == 0) {
        grace_end = GraceClock::now() + longest_grace;
        set_timer();
    } else {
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

void set_waiting_for_input(bool is_waiting) {
    waits_for_input = is_waiting;
    if (has_stop_signal()) set_timer();
}

bool has_stop_signal() {
    return stop_signal != 0;
}

}  // namespace streamfile::tools
