#pragma once

#include "tests/support/sanitized.hpp"

#include <chrono>
#include <functional>
#include <stdexcept>
#include <thread>

namespace streamfile::testing {

/// How long a test waits for another thread or process before it fails. The sanitizers' builds are
/// not optimised, and take minutes for work that otherwise takes seconds.
inline constexpr std::chrono::milliseconds patience = std::chrono::minutes{is_sanitized ? 30 : 2};

/// Waits for another thread or process to make the condition hold, and throws after `patience`.
inline void eventually(const std::function<bool()>& condition) {
    const auto deadline = std::chrono::steady_clock::now() + patience;
    while (!condition()) {
        if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error{"it never held"};
        std::this_thread::sleep_for(std::chrono::milliseconds{1});
    }
}

}  // namespace streamfile::testing
