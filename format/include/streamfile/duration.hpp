#pragma once

#include <chrono>

namespace streamfile::detail {

/// Any duration as 0 to 100 years, rounded up. A plain conversion of `seconds::max()` overflows.
template <class Rep, class Period>
constexpr std::chrono::nanoseconds saturated(std::chrono::duration<Rep, Period> duration) {
    using Wide = std::chrono::duration<double>;
    constexpr std::chrono::nanoseconds longest = std::chrono::years{100};
    if (Wide{duration} >= longest) return longest;
    if (!(Wide{duration} > Wide::zero())) return {};
    return std::chrono::ceil<std::chrono::nanoseconds>(duration);
}

}  // namespace streamfile::detail
