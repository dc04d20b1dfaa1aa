#include "engine/threads/background_thread.hpp"

#include "format/errors/try.hpp"

#include <csignal>
#include <system_error>

namespace streamfile::detail {

Result<std::thread> start_background_thread(std::function<void()> work) {
    // A new thread inherits its creator's signal mask, so all signals are blocked while it is
    // created. `pthread_sigmask` fails only on a bad first argument.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    Result<std::thread> thread;
    try {
        thread = std::thread{std::move(work)};
    } catch (const std::exception& error) {
        thread = fail(ErrorCode::io, "cannot start a thread: {}", error.what());
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return thread;
}

}  // namespace streamfile::detail
