#pragma once

#include "engine/io/clock.hpp"

#include <cstdint>

namespace streamfile::detail {

/// A reading of a `WaitClock`.
using WaitTime = std::chrono::sys_time<std::chrono::milliseconds>;
inline constexpr WaitTime latest_wait_time{std::chrono::milliseconds{(std::int64_t{1} << 48) - 1}};

/// The clock by which a subscription's messages wait. It starts as the wall clock, but never steps.
/// While a process runs the subscription, it advances with the monotonic clock. Between two runs it
/// advances as the wall clock has, or not at all if that has gone back. So a wall clock that steps
/// back delays nothing, and due times can be stored in order.
class WaitClock {
public:
    struct Stored {
        /// Tells this clock from those that the subscription had for earlier waits.
        std::uint64_t epoch = 0;
        /// Its reading at the last commit, and by how much that was ahead of the wall clock.
        WaitTime reading;
        std::chrono::milliseconds offset{0};

        bool operator==(const Stored&) const = default;
    };

    /// `clock` must outlive this object.
    explicit WaitClock(const Clock& clock) : clock_(&clock) { set_ahead_of_wall({}); }

    /// Goes on from a stored clock. If this is that clock already, it only catches up with it.
    void follow(const Stored& stored);
    /// Returns what to store now in place of `before`. Small changes of the offset are left out.
    /// `serial` becomes the epoch, if `before` has none.
    Stored store(const Stored& before, std::uint64_t serial);

    [[nodiscard]] WaitTime now() const;
    /// The first reading that is not before `due`, or the present one if `due` has passed.
    [[nodiscard]] WaitTime reading_at(Instant due) const;
    /// A reading by which the wall clock will have shown `wall`, unless it steps back.
    [[nodiscard]] WaitTime reading_at_wall_time(WaitTime wall) const;
    [[nodiscard]] Instant instant_of(WaitTime reading) const;
    /// By how much it is ahead of the wall clock now.
    [[nodiscard]] std::chrono::milliseconds offset() const;

private:
    void set_ahead_of_wall(std::chrono::milliseconds offset);

    const Clock* clock_;
    std::uint64_t epoch_ = 0;
    /// It has read `base_` at `origin_`.
    WaitTime base_;
    Instant origin_;
};

/// Converts a reading to the wall clock, by an offset as `WaitClock` gives it. The result is
/// limited to what a `Timestamp` can hold.
WaitTime wall_time_of(WaitTime reading, std::chrono::milliseconds offset);

}  // namespace streamfile::detail
