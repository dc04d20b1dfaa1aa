#pragma once

#include <streamfile/record.hpp>

#include <chrono>
#include <memory>

namespace streamfile::detail {

/// Monotonic time, for delays and deadlines. `Instant::max()` means "never".
using Instant = std::chrono::steady_clock::time_point;

/// Returns `from + delay`, or `Instant::max()` if that would overflow. A negative delay counts as
/// 0.
inline Instant after(Instant from, std::chrono::nanoseconds delay) {
    if (delay <= std::chrono::nanoseconds::zero()) return from;
    return delay >= Instant::max() - from ? Instant::max() : from + delay;
}

/// The engine and the runtime read the time and sleep through this, so that tests can control time.
/// Thread-safe.
class Clock {
public:
    virtual ~Clock() = default;

    [[nodiscard]] virtual Instant now() const = 0;
    /// The calendar time, for timestamps. Unlike `now`, it may step back.
    [[nodiscard]] virtual Timestamp wall() const = 0;
    virtual void sleep_until(Instant deadline) = 0;
};

std::shared_ptr<Clock> system_clock();

}  // namespace streamfile::detail
