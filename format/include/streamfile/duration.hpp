#pragma once

#include <chrono>

namespace streamfile::detail {

/// Converts any duration to nanoseconds, rounded up and clamped to between 0 and 100 years. A plain
/// conversion would overflow for a value such as `seconds::max()`.
template <class Rep, class Period>
constexpr std::chrono::nanoseconds saturated(std::chrono::duration<Rep, Period> duration) {
    using Wide = std::chrono::duration<double>;
    constexpr std::chrono::nanoseconds longest = std::chrono::years{100};
    if (Wide{duration} >= longest) return longest;
    if (!(Wide{duration} > Wide::zero())) return {};
    return std::chrono::ceil<std::chrono::nanoseconds>(duration);
}

}  // namespace streamfile::detail
