#include "runtime/tasks/stop_signals.hpp"

#include <sys/eventfd.h>
#include <unistd.h>

namespace streamfile::detail {
namespace {

/// The eventfd that the signal handler writes to. It is never closed, because a signal handler on
/// another thread may still be using it.
std::atomic<int> signal_event{-1};
/// The process that created `signal_event`.
std::atomic<pid_t> signal_process{0};

void on_signal(int number) {
    const int saved = errno;
    if (getpid() == signal_process) {
        // This fails only when the counter is full, and then the descriptor is readable already.
        (void)eventfd_write(signal_event, 1);
    } else if (std::signal(number, SIG_DFL) != SIG_ERR) {
        // A forked child takes the signal's default action, and does not stop its parent's app.
        (void)std::raise(number);
    }
    errno = saved;
}

bool take_signal() {
    eventfd_t count = 0;
    return eventfd_read(signal_event, &count) == 0;
}

/// It only gives the eventfd a task to belong to.
class SignalTask final : public Task {
public:
    SignalTask() : Task({}) {}
    Step step(Instant /*now*/, std::size_t /*limit*/) override { return {}; }
};

}  // namespace

StopSignals::~StopSignals() {
    // This cannot fail, because `sigaction` itself returned these handlers for these signals.
    while (installed_-- > 0) (void)sigaction(numbers[installed_], &previous_[installed_], nullptr);
}

Result<void> StopSignals::install(Scheduler& scheduler, std::shared_ptr<Control> control) {
    if (signal_process != getpid()) {
        signal_event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        if (signal_event < 0) return system_failure(errno, "create", "an eventfd");
        signal_process = getpid();
    }
    take_signal();

    struct sigaction action{};
    action.sa_handler = on_signal;
    action.sa_flags = SA_RESTART;
    for (; installed_ < numbers.size(); ++installed_) {
        if (sigaction(numbers[installed_], &action, &previous_[installed_]) != 0) {
            return system_failure(errno, "install", "a signal handler");
        }
    }
    const auto task = std::make_shared<SignalTask>();
    scheduler.add(task);
    return scheduler.add_input(*task, {signal_event, [control = std::move(control)] {
                                           if (take_signal()) control->request_stop();
                                       }});
}

}  // namespace streamfile::detail
