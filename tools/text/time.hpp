#pragma once

#include <streamfile/error.hpp>
#include <streamfile/record.hpp>

#include <string>
#include <string_view>

namespace streamfile::tools {

/// RFC 3339, or a date alone. A space may stand for the `T`, and no zone means UTC.
Result<Timestamp> parse_timestamp(std::string_view text);

/// The same, or an age such as `15m`, counted back from `now`.
Result<Timestamp> parse_time_or_age(std::string_view text, Timestamp now);

/// Appends `2026-01-02T03:04:05.000000006Z`.
void append_timestamp(std::string& out, Timestamp time);

/// `2026-01-02T03:04:05Z`.
std::string format_second(Timestamp time);

}  // namespace streamfile::tools
