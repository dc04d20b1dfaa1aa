#include "tools/cli/output.hpp"

#include "tools/cli/diagnostics.hpp"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>
#include <cerrno>
#include <cstdlib>
#include <thread>

namespace streamfile::tools {
namespace {

constexpr std::size_t flush_bytes = std::size_t{64} << 10;

bool output_has_type(mode_t type) {
    struct stat status{};
    return ::fstat(STDOUT_FILENO, &status) == 0 && (status.st_mode & S_IFMT) == type;
}

/// Sleeps until standard output has one of the poll `events`, or an error. If `poll` itself fails,
/// returns false with `errno` set.
bool await_output(short events) {
    pollfd output{STDOUT_FILENO, events, 0};
    while (::poll(&output, 1, -1) < 0) {
        if (errno != EINTR) return false;
    }
    return true;
}

}  // namespace

void Output::write(std::string_view text) {
    buffer_ += text;
    if (buffer_.size() >= flush_bytes) flush();
}

void Output::flush() {
    for (std::string_view rest = buffer_; good() && !rest.empty();) {
        const ssize_t written = ::write(STDOUT_FILENO, rest.data(), rest.size());
        if (written >= 0) {
            rest.remove_prefix(written);
        } else if (errno != EINTR && !(errno == EAGAIN && await_output(POLLOUT))) {
            error_number_ = errno;
        }
    }
    buffer_.clear();
}

Result<void> Output::finish() {
    flush();
    // Some file systems report a failed write only when the file is closed.
    if (good() && output_is_file() && ::close(STDOUT_FILENO) < 0) error_number_ = errno;
    if (good() || error_number_ == EPIPE) return {};
    return errno_failure(error_number_, "write to standard output");
}

bool output_is_file() {
    return output_has_type(S_IFREG);
}

void exit_when_output_closes() {
    if (!output_has_type(S_IFIFO)) return;
    std::thread{[] {
        if (await_output(0)) std::_Exit(EXIT_SUCCESS);
    }}.detach();
}

}  // namespace streamfile::tools
