#pragma once

#include <streamfile/record.hpp>

#include <chrono>
#include <memory>

namespace streamfile::detail {

/// Monotonic time, for delays and deadlines. `Instant::max()` is never.
using Instant = std::chrono::steady_clock::time_point;

/// `from` + `delay`, where a delay too long to add is never and a negative one is none.
inline Instant after(Instant from, std::chrono::nanoseconds delay) {
    if (delay <= std::chrono::nanoseconds::zero()) return from;
    return delay >= Instant::max() - from ? Instant::max() : from + delay;
}

/// The source of all time. Thread-safe.
class Clock {
public:
    virtual ~Clock() = default;

    [[nodiscard]] virtual Instant now() const = 0;
    [[nodiscard]] virtual Timestamp wall() const = 0;
    virtual void sleep_until(Instant deadline) = 0;
};

std::shared_ptr<Clock> system_clock();

}  // namespace streamfile::detail
