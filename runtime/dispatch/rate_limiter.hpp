#pragma once

#include "engine/io/clock.hpp"
#include "runtime/subscription/spec.hpp"

#include <list>

namespace streamfile::detail {

/// Keeps a subscription to its `rate_limit`: no stretch of time as long as the period sees more
/// deliveries than the count. One thread at a time.
class RateLimiter {
public:
    explicit RateLimiter(RateLimit limit) : limit_(limit) {}

    /// The earliest time at which `count` more deliveries may begin. It may be in the past.
    [[nodiscard]] Instant free_at(std::size_t count) const;
    void note(std::size_t count, Instant now);

private:
    /// Deliveries that are close together count as if all had begun with the last. That bounds the
    /// memory, and costs at most a thousandth of the rate.
    struct Group {
        Instant first;
        Instant last;
        std::size_t count = 0;
    };

    RateLimit limit_;
    std::list<Group> groups_;
    std::size_t count_ = 0;
};

}  // namespace streamfile::detail
