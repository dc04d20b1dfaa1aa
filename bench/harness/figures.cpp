#include "bench/harness/figures.hpp"

#include "format/errors/assert.hpp"

#include <algorithm>

namespace streamfile::bench {
namespace {

double median_of(std::vector<double> values) {
    SF_ASSERT(!values.empty());
    std::ranges::sort(values);
    return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace

Sample per_second(double amount, Seconds took) {
    return {amount / took.count()};
}

Sample mib_per_second(std::uint64_t size_bytes, Seconds took) {
    return per_second(static_cast<double>(size_bytes) / (1 << 20), took);
}

Sample percentiles(const std::vector<Clock::duration>& latencies) {
    SF_ASSERT(!latencies.empty());
    std::vector<std::chrono::duration<double, std::micro>> sorted{latencies.begin(),
                                                                  latencies.end()};
    std::ranges::sort(sorted);
    return {sorted[sorted.size() / 2].count(), sorted[sorted.size() * 99 / 100].count()};
}

Sample Series::median() const {
    std::vector<double> values;
    std::vector<double> tails;
    for (const Sample& run : runs) {
        values.push_back(run.value);
        if (run.p99) tails.push_back(*run.p99);
    }
    return {median_of(values), tails.empty() ? std::nullopt : std::optional{median_of(tails)}};
}

}  // namespace streamfile::bench
