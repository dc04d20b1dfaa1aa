#pragma once

#include "runtime/broker/rate_gate.hpp"
#include "runtime/subscription/spec.hpp"

#include <list>

namespace streamfile::detail {

/// A `RateGate` that remembers the recent deliveries in memory.
class RateLimiter final : public RateGate {
public:
    /// Deliveries that are close together count as if all had begun with the last. That bounds the
    /// memory, and costs one part in `groups_per_period` of the rate.
    struct Group {
        Instant first;
        Instant last;
        std::size_t count = 0;
    };

    explicit RateLimiter(RateLimit limit, int groups_per_period = 1024)
        : limit_(limit), group_time_(limit.period / groups_per_period) {}

    Instant free_at(std::size_t count) override;
    void note(std::size_t count, Instant now) override { note(count, now, now); }
    /// Counts deliveries that begin at some time from `first` to `last`.
    void note(std::size_t count, Instant first, Instant last);

    /// With these two, the state can be stored and restored.
    [[nodiscard]] const std::list<Group>& groups() const { return groups_; }
    void add(const Group& group) {
        groups_.push_back(group);
        count_ += group.count;
    }

private:
    RateLimit limit_;
    std::chrono::nanoseconds group_time_;
    std::list<Group> groups_;
    std::size_t count_ = 0;
};

}  // namespace streamfile::detail
