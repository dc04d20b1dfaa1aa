#include "runtime/persistence/wait_clock.hpp"

#include <streamfile/duration.hpp>

#include <algorithm>
#include <utility>

namespace streamfile::detail {
namespace {

using std::chrono::milliseconds;

/// The offset has to change by this much to count as a step of the wall clock. Less may come from
/// a pause between the readings of the two clocks.
constexpr milliseconds least_step{100};

}  // namespace

void WaitClock::set_ahead_of_wall(milliseconds offset) {
    const Timestamp wall = std::max(clock_->wall(), Timestamp{});
    const WaitTime whole = std::chrono::floor<milliseconds>(wall);
    base_ = std::clamp(whole + offset, WaitTime{}, latest_wait_time);
    origin_ = clock_->now() - (wall - whole);
}

void WaitClock::follow(const Stored& stored) {
    if (std::exchange(epoch_, stored.epoch) != stored.epoch) set_ahead_of_wall(stored.offset);
    base_ += std::max(stored.reading - now(), milliseconds{0});
}

WaitClock::Stored WaitClock::store(const Stored& before, std::uint64_t serial) {
    epoch_ = before.epoch != 0 ? before.epoch : serial;
    const milliseconds present = offset();
    return {epoch_, now(),
            std::chrono::abs(present - before.offset) >= least_step ? present : before.offset};
}

WaitTime WaitClock::now() const {
    return std::min(base_ + std::chrono::floor<milliseconds>(clock_->now() - origin_),
                    latest_wait_time);
}

WaitTime WaitClock::reading_at(Instant due) const {
    if (due <= clock_->now()) return now();
    return std::min(base_ + std::chrono::ceil<milliseconds>(due - origin_), latest_wait_time);
}

WaitTime WaitClock::reading_at_wall_time(WaitTime wall) const {
    // The offset is rounded, so it may be a little short.
    return std::clamp(wall + offset() + milliseconds{1}, WaitTime{}, latest_wait_time);
}

Instant WaitClock::instant_of(WaitTime reading) const {
    return after(origin_, saturated(reading - base_));
}

milliseconds WaitClock::offset() const {
    const Timestamp wall = std::max(clock_->wall(), Timestamp{});
    return base_ - std::chrono::round<milliseconds>(wall - (clock_->now() - origin_));
}

WaitTime wall_time_of(WaitTime reading, milliseconds offset) {
    return std::clamp(reading - offset, WaitTime{},
                      std::chrono::floor<milliseconds>(Timestamp::max()));
}

}  // namespace streamfile::detail
