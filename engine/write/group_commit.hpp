#pragma once

#include "engine/io/clock.hpp"

#include <condition_variable>
#include <functional>
#include <mutex>

namespace streamfile::detail {

/// Has threads that all need the same slow thing done, a write and a sync, share one trip.
///
/// Threads that commit in a loop would otherwise settle into two halves that take turns, each
/// waiting out the other's trip. So the next trip waits a moment for the riders of the last. A
/// thread on its own never waits. Guarded by the mutex of the lock that it is given.
class GroupCommit {
public:
    using Lock = std::unique_lock<std::mutex>;

    explicit GroupCommit(const Clock& clock) : clock_(clock) {}

    [[nodiscard]] bool is_under_way() const { return is_under_way_; }

    /// Returns once this thread or another has made a call of its `drive` that began after this
    /// call did. `drive` may let go of the lock for a while.
    void ride(Lock& lock, const std::function<void()>& drive);

private:
    struct Trip {
        std::size_t riders = 0;
        /// Whether a rider watches the time, so that the others sleep until the trip is over.
        bool has_timekeeper = false;
        bool is_over = false;
        std::condition_variable changed;
    };

    void depart(Lock& lock, const std::function<void()>& drive);

    const Clock& clock_;
    std::shared_ptr<Trip> boarding_;
    bool is_under_way_ = false;
    /// The next trip starts with so many riders, or at this time.
    std::size_t expected_riders_ = 0;
    Instant departure_;
};

}  // namespace streamfile::detail
