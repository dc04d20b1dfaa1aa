#pragma once

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <atomic>
#include <csignal>
#include <cstdint>
#include <functional>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <utility>

namespace streamfile::testing {

/// A forked process that runs `work`. It exits with status 0 if `work` returns true. The destructor
/// kills it if it is still running.
class Fork {
public:
    explicit Fork(const std::function<bool()>& work) : pid_(fork()) {
        if (pid_ < 0) throw std::runtime_error{"cannot fork"};
        if (pid_ > 0) return;
        try {
            _exit(work() ? 0 : 1);
        } catch (const std::exception& error) {
            std::cerr << error.what() << '\n';
            _exit(2);
        }
    }
    Fork(const Fork&) = delete;
    Fork& operator=(const Fork&) = delete;
    ~Fork() {
        if (pid_ > 0 && kill(pid_, SIGKILL) == 0) succeeds();
    }

    void signal(int number) const {
        if (kill(pid_, number) != 0) throw std::runtime_error{"cannot signal"};
    }
    /// Waits until the process is stopped by a signal or ends. Returns true if it was stopped.
    [[nodiscard]] bool stops() const {
        siginfo_t changed{};
        return waitid(P_PID, pid_, &changed, WSTOPPED | WEXITED | WNOWAIT) == 0 &&
               changed.si_code == CLD_STOPPED;
    }
    /// Returns true until the process has exited or been killed.
    [[nodiscard]] bool is_running() const {
        siginfo_t ended{};
        return waitid(P_PID, pid_, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid == 0;
    }

    /// Waits for the process to end, and returns whether its status was 0.
    bool succeeds() {
        int status = -1;
        return waitpid(std::exchange(pid_, 0), &status, 0) > 0 && status == 0;
    }

private:
    pid_t pid_;
};

/// Returns a value in memory that is shared with the processes forked after this call. Its
/// destructor never runs.
template <class T>
std::shared_ptr<T> shared_value() {
    void* pages =
        mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) throw std::runtime_error{"cannot map"};
    return {new (pages) T{}, [](void* mapped) { munmap(mapped, sizeof(T)); }};
}

inline std::shared_ptr<std::atomic<std::uint64_t>> shared_number() {
    return shared_value<std::atomic<std::uint64_t>>();
}

}  // namespace streamfile::testing
