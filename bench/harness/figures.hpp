#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace streamfile::bench {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// What is measured. All systems give it in the same unit.
struct Work {
    std::string_view name;
    std::string_view unit;

    [[nodiscard]] bool is_rate() const { return unit.ends_with("/s"); }
};

/// One way of one system to do a work. Of a system's methods, the best stands for it.
struct Method {
    std::string system;
    std::string name;

    bool operator==(const Method&) const = default;
};

/// What one run gives. For a latency, `value` is its 50th percentile.
struct Sample {
    double value = 0;
    std::optional<double> p99 = {};
};

Sample per_second(double amount, Seconds took);
Sample mib_per_second(std::uint64_t size_bytes, Seconds took);
/// In microseconds. There must be at least one.
Sample percentiles(const std::vector<Clock::duration>& latencies);

/// The runs of one work by one method.
struct Series {
    Work work;
    Method method;
    /// Tells apart series of one work that do not compete, as those of two sizes.
    std::string setting = {};
    std::vector<Sample> runs = {};

    /// Of each part on its own.
    [[nodiscard]] Sample median() const;
};

}  // namespace streamfile::bench
