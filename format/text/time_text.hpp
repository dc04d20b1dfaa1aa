#pragma once

#include <streamfile/error.hpp>
#include <streamfile/record.hpp>

#include <string>
#include <string_view>

namespace streamfile::detail {

/// As `recognize_timestamp`, for text that has to be a time.
Result<Timestamp> parse_timestamp(std::string_view text);

/// Appends `2026-01-02T03:04:05.000000006Z`.
void append_timestamp(std::string& out, Timestamp time);

}  // namespace streamfile::detail
