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

/// One benchmark, such as `append-bulk`. All systems report it in the same unit.
struct Work {
    std::string_view name;
    std::string_view unit;

    [[nodiscard]] bool is_rate() const { return unit.ends_with("/s"); }
};

/// One way in which a system runs a benchmark. Systems are compared by their best methods.
struct Method {
    std::string system;
    std::string name;

    bool operator==(const Method&) const = default;
};

/// The result of one run. For a latency, `value` is the 50th percentile.
struct Sample {
    double value = 0;
    std::optional<double> p99 = {};
};

Sample per_second(double amount, Seconds took);
Sample mib_per_second(std::uint64_t size_bytes, Seconds took);
/// Returns the 50th and 99th percentiles in microseconds. `latencies` must not be empty.
Sample percentiles(const std::vector<Clock::duration>& latencies);

/// The samples of one method at one benchmark, one for each run.
struct Series {
    Work work;
    Method method;
    /// Distinguishes series of the same benchmark that must not be compared, such as those for two
    /// file sizes.
    std::string setting = {};
    std::vector<Sample> runs = {};

    /// Returns the median of the runs' values and, separately, of their 99th percentiles.
    [[nodiscard]] Sample median() const;
};

}  // namespace streamfile::bench
