#pragma once

#include "engine/io/clock.hpp"

#include <atomic>

namespace streamfile::detail {

/// A clock for tests. It stands still until someone sleeps on it, and then jumps to the deadline.
/// In every run it starts at the first moment of 2030.
class PausedClock final : public Clock {
public:
    [[nodiscard]] Instant now() const override { return now_; }

    [[nodiscard]] Timestamp wall() const override {
        return std::chrono::sys_days{std::chrono::year{2030} / 1 / 1} + (now() - start);
    }

    void sleep_until(Instant deadline) override {
        Instant seen = now_;
        while (seen < deadline && !now_.compare_exchange_weak(seen, deadline)) continue;
    }

private:
    static constexpr Instant start{std::chrono::hours{1}};
    std::atomic<Instant> now_{start};
};

}  // namespace streamfile::detail
