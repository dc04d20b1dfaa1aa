#pragma once

#include <streamfile/error.hpp>
#include <streamfile/record.hpp>

#include <string>
#include <string_view>

namespace streamfile::tools {

/// A time as `parse_timestamp` reads it, or an age such as `15m`, counted back from `now`.
Result<Timestamp> parse_time_or_age(std::string_view text, Timestamp now);

/// `2026-01-02T03:04:05Z`.
std::string format_second(Timestamp time);

}  // namespace streamfile::tools
