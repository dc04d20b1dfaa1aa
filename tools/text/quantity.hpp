#pragma once

#include <streamfile/error.hpp>

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

// Counts, sizes and durations, as people type and read them.
namespace streamfile::tools {

/// Parses a count, which must consist of decimal digits only.
Result<std::uint64_t> parse_count(std::string_view text);

/// Parses a size such as `4096`, `64M` or `10GiB` into bytes. Units are powers of 1024.
Result<std::uint64_t> parse_size(std::string_view text);

/// Parses a duration such as `250ms`, `2s`, `15m`, `3h` or `7d`.
Result<std::chrono::nanoseconds> parse_duration(std::string_view text);

/// Formats a size, such as `512 B` or `1.5 MiB`.
std::string format_size(std::uint64_t size_bytes);

/// Formats a duration in the largest unit that keeps it exact, such as `7d` or `90s`.
std::string format_duration(std::chrono::milliseconds duration);

/// Formats a rate, such as `0`, `2.5`, `840`, `12.3k` or `4.1M`.
std::string format_rate(double per_second);

/// Formats a percentage, such as `37%`. A fraction between 0 and 1 never shows as `0%` or `100%`.
std::string format_percent(double fraction);

/// Draws a bar, such as `####......`. It is empty only for 0, and full only for 1 or more.
std::string format_bar(double fraction);

/// Formats a count with its noun, such as `1 record` or `2 records`.
std::string counted(std::uint64_t count, std::string_view noun);

}  // namespace streamfile::tools
