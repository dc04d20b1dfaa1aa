#include "bench/harness/interruption.hpp"

#include "format/errors/try.hpp"
#include "tools/cli/diagnostics.hpp"

#include <atomic>
#include <cerrno>
#include <csignal>

namespace streamfile::bench {
namespace {

std::atomic<bool> interrupted{false};

}  // namespace

Result<void> catch_interruptions() {
    struct sigaction action{};
    action.sa_handler = [](int) { interrupted = true; };
    action.sa_flags = SA_RESTART;
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
        struct sigaction inherited{};
        if (::sigaction(number, nullptr, &inherited) < 0 ||
            (inherited.sa_handler != SIG_IGN && ::sigaction(number, &action, nullptr) < 0)) {
            return tools::errno_failure(errno, "catch a signal");
        }
    }
    return {};
}

Result<void> check_not_interrupted() {
    if (interrupted) return detail::fail(ErrorCode::closed, "interrupted");
    return {};
}

}  // namespace streamfile::bench
