#pragma once

#include <streamfile/error.hpp>
#include <streamfile/record.hpp>

#include <string>
#include <string_view>

namespace streamfile::detail {

/// Parses a time in one of the forms listed under "Times" in docs/tools.md, such as
/// `2026-01-02T03:04:05Z` or `@1767319445`. A time without a zone is taken as UTC. Fails with
/// `invalid_argument` if the text is not a time or is ambiguous, and with `limit_exceeded` if a
/// `Timestamp` cannot hold the time.
Result<Timestamp> parse_timestamp(std::string_view text);

/// Appends the time in UTC, in the form `2026-01-02T03:04:05.000000006Z`.
void append_timestamp(std::string& out, Timestamp time);
inline std::string timestamp_text(Timestamp time) {
    std::string text;
    append_timestamp(text, time);
    return text;
}

}  // namespace streamfile::detail
