#pragma once

#include <streamfile/error.hpp>
#include <streamfile/record.hpp>

#include <optional>
#include <string_view>

namespace streamfile::detail {

/// Reads a time as common programs print it: see docs/tools.md. A time without a zone is taken as
/// UTC.
///
/// Returns nothing if the text is not a time at all. Fails with `invalid_argument` if it could mean
/// several times, with a message that says why and what to write instead. Fails with
/// `limit_exceeded` if the time is out of range.
Result<std::optional<Timestamp>> recognize_timestamp(std::string_view text);

}  // namespace streamfile::detail
