#pragma once

#include <streamfile/error.hpp>
#include <streamfile/record.hpp>

#include <optional>
#include <string_view>

namespace streamfile::detail {

/// Reads a time as common programs print it: see docs/tools.md. No zone means UTC.
///
/// Gives nothing for text that is no time at all. Fails with `invalid_argument` for text that could
/// mean several times, saying why and what to write, and with `limit_exceeded` out of range.
Result<std::optional<Timestamp>> recognize_timestamp(std::string_view text);

}  // namespace streamfile::detail
