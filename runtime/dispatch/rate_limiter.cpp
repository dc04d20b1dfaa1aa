#include "runtime/dispatch/rate_limiter.hpp"

namespace streamfile::detail {
namespace {

constexpr int groups_per_period = 1024;

}  // namespace

Instant RateLimiter::free_at(std::size_t count) const {
    Instant free{};
    std::size_t counted = count_;
    for (const Group& group : groups_) {
        if (counted + count <= limit_.count) break;
        counted -= group.count;
        free = after(group.last, limit_.period);
    }
    return free;
}

void RateLimiter::note(std::size_t count, Instant now) {
    while (!groups_.empty() && after(groups_.front().last, limit_.period) <= now) {
        count_ -= groups_.front().count;
        groups_.pop_front();
    }
    if (groups_.empty() || now - groups_.back().first > limit_.period / groups_per_period) {
        groups_.push_back({now, now});
    }
    groups_.back().last = std::max(groups_.back().last, now);
    groups_.back().count += count;
    count_ += count;
}

}  // namespace streamfile::detail
