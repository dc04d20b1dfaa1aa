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

/// A forked process that runs `work`, and has succeeded if that returns true.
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

    bool succeeds() {
        int status = -1;
        return waitpid(std::exchange(pid_, 0), &status, 0) > 0 && status == 0;
    }

private:
    pid_t pid_;
};

/// A number that forked processes share.
inline std::shared_ptr<std::atomic<std::uint64_t>> shared_number() {
    void* page = mmap(nullptr, 8, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) throw std::runtime_error{"cannot map"};
    return {new (page) std::atomic<std::uint64_t>{0}, [](void* mapped) { munmap(mapped, 8); }};
}

}  // namespace streamfile::testing
