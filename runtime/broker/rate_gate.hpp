#pragma once

#include "engine/io/clock.hpp"

#include <cstddef>

namespace streamfile::detail {

/// Keeps a subscription to its `rate_limit`: no stretch of time as long as the period sees more
/// deliveries than the count. One thread at a time.
class RateGate {
public:
    virtual ~RateGate() = default;

    /// The earliest time at which `count` more deliveries may begin. It may be in the past.
    virtual Instant free_at(std::size_t count) = 0;
    /// Counts deliveries that `free_at` has just allowed.
    virtual void note(std::size_t count, Instant now) = 0;
};

}  // namespace streamfile::detail
