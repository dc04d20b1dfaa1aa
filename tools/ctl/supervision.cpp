#include "tools/ctl/supervision.hpp"

#include "engine/io/clock.hpp"
#include "format/errors/try.hpp"
#include "tools/cli/diagnostics.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>

namespace streamfile::tools {
namespace {

using detail::Instant;

constexpr std::chrono::seconds time_to_terminate{1};
constexpr std::size_t kept_error_bytes = 1024;

/// Passes on up to `most_bytes` of the command's standard error, and keeps the end in `kept`.
/// Returns how many bytes there were, which is 0 once the pipe is closed.
Result<std::size_t> pass_on_errors(int pipe, std::size_t most_bytes, std::string& kept) {
    std::string bytes(most_bytes, '\0');
    const ssize_t count =
        detail::uninterrupted([&] { return ::read(pipe, bytes.data(), most_bytes); });
    if (count < 0) return errno_failure(errno, "read the command's standard error");
    bytes.resize(static_cast<std::size_t>(count));
    // If this process's standard error takes nothing, there is nowhere to say so.
    (void)std::fwrite(bytes.data(), 1, bytes.size(), stderr);
    kept += bytes;
    if (kept.size() > kept_error_bytes) {
        // The cut is made between the characters of UTF-8.
        std::size_t cut = kept.size() - kept_error_bytes;
        for (int left = 3; left > 0 && (kept[cut] & 0xC0) == 0x80; --left) ++cut;
        kept.erase(0, cut);
    }
    return bytes.size();
}

Result<void> signal_group(pid_t leader, int number) {
    // The leader may have moved to another group, and may have left this one empty.
    for (const pid_t target : {-leader, leader}) {
        if (::kill(target, number) != 0 && errno != ESRCH) {
            return errno_failure(errno, "end the command after its timeout");
        }
        if (::getpgid(leader) == leader) break;
    }
    return {};
}

int milliseconds_until(Instant deadline) {
    if (deadline == Instant::max()) return -1;
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - Instant::clock::now());
    return static_cast<int>(std::clamp<std::int64_t>(left.count(), 0, INT32_MAX));
}

}  // namespace

Result<Observed> supervise(pid_t child, const detail::Descriptor& errors,
                           const Supervision& supervision) {
    Observed observed;
    if (!supervision.timeout && !errors) return observed;
    const detail::Descriptor process{static_cast<int>(::syscall(SYS_pidfd_open, child, 0))};
    if (!process) return errno_failure(errno, "watch the command");
    Instant deadline = detail::after(Instant::clock::now(),
                                     supervision.timeout.value_or(std::chrono::nanoseconds::max()));
    std::array watched{pollfd{process.get(), POLLIN, 0}, pollfd{errors.get(), POLLIN, 0}};
    for (auto& [ended, pipe] = watched; ended.revents == 0;) {
        if (::poll(watched.data(), watched.size(), milliseconds_until(deadline)) < 0) {
            if (errno == EINTR) continue;
            return errno_failure(errno, "wait for the command");
        }
        if (pipe.revents != 0 && SF_TRY(pass_on_errors(pipe.fd, 1 << 16, observed.errors)) == 0) {
            pipe.fd = -1;
        }
        if (ended.revents != 0 || Instant::clock::now() < deadline) continue;
        const bool is_second = std::exchange(observed.has_timed_out, true);
        SF_TRY(signal_group(child, is_second ? SIGKILL : SIGTERM));
        deadline = is_second ? Instant::max() : Instant::clock::now() + time_to_terminate;
    }
    if (observed.has_timed_out) SF_TRY(signal_group(child, SIGKILL));

    // A child of the command may keep the pipe open, so only what it holds now is read.
    int left = 0;
    if (errors && ::ioctl(errors.get(), FIONREAD, &left) != 0) {
        return errno_failure(errno, "read the command's standard error");
    }
    if (left > 0)
        SF_TRY(pass_on_errors(errors.get(), static_cast<std::size_t>(left), observed.errors));
    observed.errors.erase(observed.errors.find_last_not_of("\r\n") + 1);
    return observed;
}

}  // namespace streamfile::tools
