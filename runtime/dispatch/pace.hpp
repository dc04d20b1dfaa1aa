#pragma once

#include "engine/io/clock.hpp"
#include "runtime/subscription/status.hpp"

#include <algorithm>
#include <atomic>

namespace streamfile::detail {

/// Estimates how fast a subscription is going, from its last step. Thread-safe.
///
/// A handler that takes less time than passing a message between cores is fastest on one thread. So
/// while the subscription is *quick*, its other workers only look now and then whether the one that
/// runs has got stuck.
class Pace {
public:
    static constexpr std::chrono::milliseconds look_interval{1};

    /// The counters at one moment.
    struct Reading {
        Instant time;
        std::uint64_t calls = 0;
        std::uint64_t handler_time_ns = 0;
    };

    explicit Pace(Status::Counters& counters) : counters_(counters) {}

    [[nodiscard]] Reading read(Instant now) const {
        return {now, counters_.handler_calls, counters_.handler_time_ns};
    }
    [[nodiscard]] bool is_quick() const { return is_quick_.load(std::memory_order_relaxed); }

    /// Notes a step that has made `calls` calls. Returns how many messages fill a lane's turn.
    std::size_t note_step(const Reading& start, const Reading& end, std::size_t calls) {
        const std::chrono::nanoseconds taken = end.time - start.time;
        const auto all_calls = static_cast<std::int64_t>(end.calls - start.calls);
        const std::chrono::nanoseconds in_handler{end.handler_time_ns - start.handler_time_ns};
        // A clock that stands still says nothing.
        if (taken.count() <= 0) return 1;
        is_quick_ = in_handler < all_calls * quick_call && taken < all_calls * quick_delivery;
        return std::clamp<std::size_t>(
            calls * std::chrono::nanoseconds{turn_time}.count() / taken.count(), 1, longest_turn);
    }

    /// For a further worker of a quick subscription: whether the others have made calls since the
    /// last look. If not, the subscription no longer counts as quick.
    bool is_moving(Instant now) {
        if (now < next_look_.load()) return true;
        next_look_ = now + look_interval;
        const std::uint64_t calls = counters_.handler_calls;
        if (calls - calls_at_look_.exchange(calls) < least_calls_between_looks) is_quick_ = false;
        return is_quick();
    }

private:
    static constexpr std::chrono::nanoseconds quick_call{1500};
    static constexpr std::chrono::nanoseconds quick_delivery{5000};
    static constexpr std::uint64_t least_calls_between_looks = 32;
    /// A lane's turn is long enough to be worth reading its parked messages again.
    static constexpr std::chrono::milliseconds turn_time{1};
    static constexpr std::size_t longest_turn = 256;

    Status::Counters& counters_;
    std::atomic<bool> is_quick_{false};
    std::atomic<Instant> next_look_{};
    std::atomic<std::uint64_t> calls_at_look_{0};
};

}  // namespace streamfile::detail
