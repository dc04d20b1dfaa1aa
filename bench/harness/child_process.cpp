#include "bench/harness/child_process.hpp"

#include "bench/harness/interruption.hpp"
#include "format/errors/try.hpp"
#include "tools/cli/diagnostics.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <array>
#include <csignal>

namespace streamfile::bench {

using detail::Descriptor;
using tools::errno_failure;

// Values are far smaller than PIPE_BUF, so each is written and read in one piece.
Result<void> ChildProcess::Parent::send(const void* bytes, std::size_t size) const {
    if (::write(descriptor_, bytes, size) < 0) return errno_failure(errno, "write to a pipe");
    return {};
}

Result<void> ChildProcess::signal(int number) const {
    if (::kill(id_, number) == 0) return {};
    return detail::system_failure(errno, "signal", "a child process");
}

Result<void> ChildProcess::receive(void* bytes, std::size_t size) const {
    // Wait in `poll`, because a signal makes `poll` return. A blocked `read` would be restarted
    // instead, and a request to stop would go unnoticed.
    for (pollfd pipe{pipe_.get(), POLLIN, 0}; ::poll(&pipe, 1, -1) < 0;) {
        if (errno != EINTR) return errno_failure(errno, "wait for a pipe");
        SF_TRY(check_not_interrupted());
    }
    const ssize_t received = ::read(pipe_.get(), bytes, size);
    if (received < 0) return errno_failure(errno, "read from a pipe");
    if (std::cmp_equal(received, size)) return {};
    SF_TRY(check_not_interrupted());
    return detail::fail(ErrorCode::io, "a process of the benchmark has failed");
}

Result<ChildProcess> ChildProcess::start(const std::function<Result<void>(const Parent&)>& body) {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) < 0) return errno_failure(errno, "create a pipe");
    Descriptor reading{ends[0]};
    const Descriptor writing{ends[1]};
    const pid_t id = ::fork();
    if (id < 0) return errno_failure(errno, "start a process");
    if (id > 0) return ChildProcess{id, std::move(reading)};

    // An exception must not unwind into the stack frames copied from the parent, because their
    // destructors would remove the parent's files.
    [&]() noexcept {
        const Result<void> ran = ::prctl(PR_SET_PDEATHSIG, SIGKILL) < 0
                                     ? errno_failure(errno, "tie a process to its parent")
                                     : body(Parent{writing.get()});
        if (!ran && check_not_interrupted()) tools::note(ran.error().message);
    }();
    ::_exit(0);
}

ChildProcess::ChildProcess(ChildProcess&& other) noexcept
    : id_(std::exchange(other.id_, 0)), pipe_(std::move(other.pipe_)) {}

ChildProcess::~ChildProcess() {
    if (id_ != 0 && (::kill(id_, SIGKILL) < 0 || ::waitpid(id_, nullptr, 0) < 0)) {
        tools::note(errno_failure(errno, "end a process").value().message);
    }
}

}  // namespace streamfile::bench
