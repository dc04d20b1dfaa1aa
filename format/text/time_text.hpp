#pragma once

#include <streamfile/error.hpp>
#include <streamfile/record.hpp>

#include <string>
#include <string_view>

namespace streamfile::detail {

/// Parses a time with `recognize_timestamp`, and also fails if the text is not a time at all.
Result<Timestamp> parse_timestamp(std::string_view text);

/// Appends the time in UTC, in the form `2026-01-02T03:04:05.000000006Z`.
void append_timestamp(std::string& out, Timestamp time);

}  // namespace streamfile::detail
