#include "tools/ctl/child_processes.hpp"

#include "engine/io/subprocess.hpp"
#include "format/errors/assert.hpp"
#include "format/errors/try.hpp"
#include "tools/cli/diagnostics.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>

namespace streamfile::tools {
namespace {

using detail::Descriptor;
using detail::fail;
using detail::Lock;
using detail::uninterrupted;

/// Where `posix_spawnp` looks when there is no `PATH`.
constexpr std::string_view default_path = "/bin:/usr/bin";

/// Returns 0 if the file may be executed, and otherwise the `errno` value that says why not.
int execute_errno(const std::filesystem::path& file) {
    struct stat status{};
    if (::stat(file.c_str(), &status) < 0) return errno;
    if (!S_ISREG(status.st_mode)) return S_ISDIR(status.st_mode) ? EISDIR : EACCES;
    return ::faccessat(AT_FDCWD, file.c_str(), X_OK, AT_EACCESS) < 0 ? errno : 0;
}

Result<void> check_program(const std::string& program) {
    if (program.find('/') != program.npos) {
        if (const int number = execute_errno(program); number != 0) {
            return errno_failure(number, fmt::format("run '{}'", program));
        }
        return {};
    }
    const char* const variable = std::getenv("PATH");
    const std::string_view path = variable != nullptr ? variable : default_path;
    for (std::size_t start = 0; start <= path.size();) {
        const std::size_t end = std::min(path.find(':', start), path.size());
        const std::filesystem::path folder = path.substr(start, end - start);
        if (execute_errno(folder / program) == 0) return {};
        start = end + 1;
    }
    return fail(ErrorCode::not_found,
                "cannot run '{}': PATH has no executable file of that name; give its path or, for "
                "a line of shell, use sh -c",
                program);
}

/// Opens /dev/null in place of each closed standard descriptor. Otherwise the next file that this
/// process or a child opens would get that number, and diagnostics would be written into it.
/// /dev/null is opened read-only, so writes still fail as they did while the descriptor was closed.
Result<void> plug_closed_standard_descriptors() {
    for (const int number : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
        if (::fcntl(number, F_GETFD) < 0 && ::open("/dev/null", O_RDONLY) < 0) {
            return errno_failure(errno, "open /dev/null");
        }
    }
    return {};
}

/// Marks every open descriptor above standard error as close-on-exec. This is for inherited
/// descriptors: the ones that this process opens itself are close-on-exec from the start.
Result<void> mark_descriptors_close_on_exec() {
    std::error_code error;
    for (std::filesystem::directory_iterator entry{"/proc/self/fd", error}, end;
         !error && entry != end; entry.increment(error)) {
        const int number = std::stoi(entry->path().filename());
        if (number > STDERR_FILENO && ::fcntl(number, F_SETFD, FD_CLOEXEC) < 0) {
            return errno_failure(errno, fmt::format("keep descriptor {} from the command", number));
        }
    }
    if (error) return errno_failure(error.value(), "list /proc/self/fd");
    return {};
}

}  // namespace

ChildProcesses::ChildProcesses(std::vector<std::string> command, Supervision supervision)
    : command_(std::move(command)), supervision_(supervision) {
    SF_ASSERT(!command_.empty());
}

Result<void> ChildProcesses::prepare() const {
    // If SIGCHLD was inherited as ignored, the kernel would discard the children's exit statuses.
    if (std::signal(SIGCHLD, SIG_DFL) == SIG_ERR) return errno_failure(errno, "reset SIGCHLD");
    SF_TRY(plug_closed_standard_descriptors());
    SF_TRY(mark_descriptors_close_on_exec());
    return check_program(command_.front());
}

Result<void> ChildProcesses::send(int number, pid_t child) const {
    const bool has_group = supervision_.timeout && ::getpgid(child) == child;
    if (::kill(has_group ? -child : child, number) == 0) return {};
    return errno_failure(errno, fmt::format("signal the command, process {}", child));
}

Result<ChildProcesses::Ending> ChildProcesses::run(std::string_view input,
                                                   std::vector<std::string> variables) {
    pid_t child = 0;
    Result<void> sent;
    Descriptor errors;
    {
        // Start the child under the lock, so that `signal` cannot miss a child that is being
        // started. The in-memory file that holds a child's input is open only within this block,
        // so the lock keeps this process to one such file, however many workers there are.
        const Lock lock{mutex_};
        std::array<int, 2> ends{-1, -1};
        if (supervision_.keeps_errors && ::pipe2(ends.data(), O_CLOEXEC) != 0) {
            return errno_failure(errno, "make a pipe for the command");
        }
        errors = Descriptor{ends[0]};
        const Descriptor write_end{ends[1]};
        detail::ScratchFile file = SF_TRY(detail::ScratchFile::create());
        SF_TRY(file.write(detail::Offset{0}, input));
        child = SF_TRY(detail::spawn({.command = command_,
                                      .variables = std::move(variables),
                                      .input = file.descriptor().get(),
                                      .errors = write_end.get(),
                                      .has_own_group = supervision_.timeout.has_value()}));
        running_.insert(child);
        if (last_signal_) sent = send(*last_signal_, child);
    }

    Result<Observed> observed = supervise(child, errors, supervision_);
    // Without supervision the command might never end.
    if (!observed && sent) sent = send(SIGKILL, child);
    Ending ending = SF_TRY(wait(child));
    ending.observed = SF_TRY(std::move(observed));
    return sent.map([&] { return ending; });
}

Result<ChildProcesses::Ending> ChildProcesses::wait(pid_t child) {
    siginfo_t ended{};
    const auto wait_with = [&](int flags) -> Result<void> {
        if (uninterrupted([&] { return ::waitid(P_PID, child, &ended, flags); }) == 0) return {};
        return errno_failure(errno, "wait for the command");
    };
    // Wait for the child's exit without reaping it, and then reap it under the lock. Reaping frees
    // the process id for reuse, so `signal` could hit an unrelated process if the id were still in
    // `running_`.
    const Result<void> exited = wait_with(WEXITED | WNOWAIT);
    const Lock lock{mutex_};
    SF_ASSERT(running_.contains(child));
    running_.erase(child);
    SF_TRY(exited.and_then([&] { return wait_with(WEXITED); }));
    if (ended.si_code == CLD_EXITED) return Ending{ended.si_status, std::nullopt};
    return Ending{std::nullopt, ended.si_status};
}

Result<void> ChildProcesses::signal(int number, Reach reach) {
    const Lock lock{mutex_};
    last_signal_ = number;
    Result<void> all;
    for (const pid_t child : running_) {
        // `Reach::other_groups` means that this process's group has the signal already, so skip the
        // children in that group. If `getpgid` fails, the child is signalled anyway, since getting
        // the signal twice is better than not getting it.
        if (reach == Reach::other_groups && ::getpgid(child) == ::getpgrp()) continue;
        if (Result<void> sent = send(number, child); all) all = std::move(sent);
    }
    return all;
}

}  // namespace streamfile::tools
