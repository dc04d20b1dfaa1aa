#pragma once

#include <streamfile/error.hpp>
#include <streamfile/record.hpp>

#include <string>
#include <string_view>

namespace streamfile::tools {

/// Parses a time that `parse_timestamp` accepts, or an age such as `15m`, which is counted back
/// from `now`.
Result<Timestamp> parse_time_or_age(std::string_view text, Timestamp now);

/// Formats a time to the second, such as `2026-01-02T03:04:05Z`.
std::string format_second(Timestamp time);

}  // namespace streamfile::tools
