#pragma once

#include <streamfile/error.hpp>

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

// Counts, sizes and durations, as people type and read them.
namespace streamfile::tools {

/// Decimal digits and nothing else.
Result<std::uint64_t> parse_count(std::string_view text);

/// `4096`, `64M` or `10GiB`, in bytes. Units are powers of 1024.
Result<std::uint64_t> parse_size(std::string_view text);

/// `250ms`, `2s`, `15m`, `3h` or `7d`.
Result<std::chrono::nanoseconds> parse_duration(std::string_view text);

/// `512 B` or `1.5 MiB`.
std::string format_size(std::uint64_t size_bytes);

/// `7d` or `90s`: the largest unit that `parse_duration` turns back into the same.
std::string format_duration(std::chrono::milliseconds duration);

/// `0`, `2.5`, `840`, `12.3k` or `4.1M`.
std::string format_rate(double per_second);

/// `37%`. Only nothing is `0%`, and only the whole is `100%`.
std::string format_percent(double fraction);

/// `####......`. Only nothing is empty, and only the whole or more is full.
std::string format_bar(double fraction);

/// `1 record` or `2 records`.
std::string counted(std::uint64_t count, std::string_view noun);

}  // namespace streamfile::tools
