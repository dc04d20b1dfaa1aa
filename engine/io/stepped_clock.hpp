#pragma once

#include "engine/io/clock.hpp"

#include <atomic>

namespace streamfile::detail {

/// A clock for tests and benchmarks. It follows another, but its wall time can be set wrong.
class SteppedClock final : public Clock {
public:
    explicit SteppedClock(std::shared_ptr<Clock> right) : right_(std::move(right)) {}

    [[nodiscard]] Instant now() const override { return right_->now(); }
    [[nodiscard]] Timestamp wall() const override { return right_->wall() + error_.load(); }
    void sleep_until(Instant deadline) override { right_->sleep_until(deadline); }

    /// Moves the wall time forward, or back.
    void step(std::chrono::nanoseconds by) { error_ = error_.load() + by; }

private:
    std::shared_ptr<Clock> right_;
    std::atomic<std::chrono::nanoseconds> error_{};
};

}  // namespace streamfile::detail
