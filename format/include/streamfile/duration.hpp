#pragma once

/// @file
/// Internal helpers that let the public functions take any `std::chrono::duration`.

#include <chrono>

namespace streamfile::detail {

/// The longest delay, timeout or age. A time that far ahead still fits into 64 bits of nanoseconds.
inline constexpr std::chrono::milliseconds longest_duration = std::chrono::years{100};

/// Converts any duration to nanoseconds, rounded up and clamped to between 0 and that. A plain
/// conversion would overflow for a value such as `seconds::max()`.
template <class Rep, class Period>
constexpr std::chrono::nanoseconds saturated(std::chrono::duration<Rep, Period> duration) {
    using Wide = std::chrono::duration<double>;
    if (Wide{duration} >= longest_duration) return longest_duration;
    if (!(Wide{duration} > Wide::zero())) return {};
    return std::chrono::ceil<std::chrono::nanoseconds>(duration);
}

}  // namespace streamfile::detail
