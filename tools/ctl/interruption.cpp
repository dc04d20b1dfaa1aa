#include "tools/ctl/interruption.hpp"

#include "format/errors/try.hpp"
#include "tools/cli/diagnostics.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>
#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <span>
#include <system_error>

namespace streamfile::tools {
namespace {

using detail::Descriptor;
using detail::uninterrupted;
using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kill_delay{10};
constexpr std::string_view watching = "watch for signals";

Result<Descriptor> block_stop_signals() {
    sigset_t signals;
    struct sigaction on_hangup{};
    if (::sigaction(SIGHUP, nullptr, &on_hangup) < 0 || ::sigemptyset(&signals) < 0) {
        return errno_failure(errno, watching);
    }
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
        if (number == SIGHUP && on_hangup.sa_handler == SIG_IGN) continue;
        if (::sigaddset(&signals, number) < 0) return errno_failure(errno, watching);
    }
    if (const int number = ::pthread_sigmask(SIG_BLOCK, &signals, nullptr); number != 0) {
        return errno_failure(number, watching);
    }
    Descriptor pending{::signalfd(-1, &signals, SFD_CLOEXEC)};
    if (!pending) return errno_failure(errno, watching);
    return pending;
}

/// Waits until one of the descriptors is ready. Returns false if the deadline comes first.
Result<bool> await(std::span<pollfd> descriptors, std::optional<Clock::time_point> deadline) {
    const int ready = uninterrupted([&] {
        if (!deadline) return ::poll(descriptors.data(), descriptors.size(), -1);
        const auto left = std::chrono::ceil<std::chrono::milliseconds>(*deadline - Clock::now());
        return ::poll(descriptors.data(), descriptors.size(),
                      std::max(static_cast<int>(left.count()), 0));
    });
    if (ready < 0) return errno_failure(errno, watching);
    return ready > 0;
}

}  // namespace

Interruption::~Interruption() {
    quit_write_end_ = {};
}

Result<void> Interruption::watch() {
    struct stat output{};
    if (children_ != nullptr && ::fstat(STDOUT_FILENO, &output) == 0 && S_ISFIFO(output.st_mode)) {
        output_ = STDOUT_FILENO;
    }
    signals_ = SF_TRY(block_stop_signals());
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) < 0) return errno_failure(errno, watching);
    quit_read_end_ = Descriptor{ends[0]};
    quit_write_end_ = Descriptor{ends[1]};
    try {
        thread_ = std::jthread{[this] { report(serve()); }};
    } catch (const std::system_error& error) {
        return errno_failure(error.code().value(), watching);
    }
    return {};
}

Result<bool> Interruption::has_happened() const {
    // Poll before checking `stop_`, so that a Ctrl-C which has killed a child is never missed. The
    // kernel signals a whole process group before any member can be reaped, so by then this process
    // has the signal. Either it is still pending, and the poll finds it, or `serve` has read it,
    // and `serve` sets `stop_` before it reads.
    std::array<pollfd, 2> causes{{{signals_.get(), POLLIN, 0}, {output_, 0, 0}}};
    return SF_TRY(await(causes, Clock::now())) || stop_.stop_requested();
}

Result<void> Interruption::serve() {
    std::array<pollfd, 3> descriptors{
        {{quit_read_end_.get(), POLLIN, 0}, {signals_.get(), POLLIN, 0}, {output_, 0, 0}}};
    auto& [quit, signals, output] = descriptors;
    std::optional<Clock::time_point> deadline;
    while (true) {
        if (!SF_TRY(await(descriptors, deadline))) {
            note(fmt::format("killing commands that still run {}s after the signal",
                             kill_delay.count()));
            return children_->signal(SIGKILL);
        }
        if (quit.revents != 0) return {};
        stop_.request_stop();
        if (children_ == nullptr) return {};
        if (output.revents != 0) output.fd = -1;
        if (signals.revents != 0) {
            report(pass_signal_on());
            if (!deadline) deadline = Clock::now() + kill_delay;
        }
    }
}

Result<void> Interruption::pass_signal_on() {
    signalfd_siginfo taken{};
    if (uninterrupted([&] { return ::read(signals_.get(), &taken, sizeof taken); }) < 0) {
        return errno_failure(errno, watching);
    }
    // The terminal sends Ctrl-C to the whole process group. Do not send it again to the children in
    // that group, because many programs abandon their cleanup at a second SIGINT.
    const bool is_from_terminal = taken.ssi_signo == SIGINT && taken.ssi_code == SI_KERNEL;
    using Reach = ChildProcesses::Reach;
    return children_->signal(static_cast<int>(taken.ssi_signo),
                             is_from_terminal ? Reach::other_groups : Reach::all);
}

void Interruption::report(const Result<void>& result) {
    if (result) return;
    note(result.error().message);
    failed_ = true;
    stop_.request_stop();
}

}  // namespace streamfile::tools
