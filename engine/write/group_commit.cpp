#include "engine/write/group_commit.hpp"

#include <utility>

namespace streamfile::detail {
namespace {

/// Ample for a thread to wake and to commit again, if that is all it does.
constexpr std::chrono::microseconds return_time{20};

}  // namespace

void GroupCommit::ride(Lock& lock, const std::function<void()>& drive) {
    try {
        if (!boarding_) boarding_ = std::make_shared<Trip>();
    } catch (const std::bad_alloc&) {
        return drive();
    }
    const std::shared_ptr<Trip> trip = boarding_;
    ++trip->riders;
    for (bool keeps_time = false; !trip->is_over;) {
        if (is_under_way_) {
            trip->changed.wait(lock);
        } else if (trip->riders >= expected_riders_ || clock_.now() >= departure_) {
            depart(lock, drive);
        } else if (keeps_time || !std::exchange(trip->has_timekeeper, true)) {
            keeps_time = true;
            trip->changed.wait_until(lock, departure_);
        } else {
            trip->changed.wait(lock);
        }
    }
}

void GroupCommit::depart(Lock& lock, const std::function<void()>& drive) {
    const std::shared_ptr<Trip> trip = std::exchange(boarding_, nullptr);
    is_under_way_ = true;
    const Instant start = clock_.now();
    drive();
    const Instant end = clock_.now();
    is_under_way_ = false;
    trip->is_over = true;

    const std::shared_ptr<Trip> next = boarding_;
    expected_riders_ = trip->riders + (next ? next->riders : 0);
    departure_ = end + std::min<Instant::duration>(end - start, trip->riders * return_time);
    // Those who wake would otherwise fall asleep again, on the mutex.
    lock.unlock();
    trip->changed.notify_all();
    if (next) next->changed.notify_one();
    lock.lock();
}

}  // namespace streamfile::detail
