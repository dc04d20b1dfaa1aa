#include "runtime/dispatch/rate_limiter.hpp"

namespace streamfile::detail {

Instant RateLimiter::free_at(std::size_t count) {
    Instant free{};
    std::size_t counted = count_;
    for (const Group& group : groups_) {
        if (counted + count <= limit_.count) break;
        counted -= group.count;
        free = after(group.last, limit_.period);
    }
    return free;
}

void RateLimiter::note(std::size_t count, Instant first, Instant last) {
    while (!groups_.empty() && after(groups_.front().last, limit_.period) <= first) {
        count_ -= groups_.front().count;
        groups_.pop_front();
    }
    if (groups_.empty() || first - groups_.back().first > group_time_) {
        groups_.push_back({first, last});
    }
    groups_.back().last = std::max(groups_.back().last, last);
    groups_.back().count += count;
    count_ += count;
}

}  // namespace streamfile::detail
