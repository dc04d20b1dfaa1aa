#pragma once

#include <streamfile/error.hpp>
#include <streamfile/record.hpp>

#include <string>
#include <string_view>

namespace streamfile::detail {

/// RFC 3339, or a date alone. A space may stand for the `T`, and no zone means UTC.
Result<Timestamp> parse_timestamp(std::string_view text);

/// Appends `2026-01-02T03:04:05.000000006Z`.
void append_timestamp(std::string& out, Timestamp time);

}  // namespace streamfile::detail
