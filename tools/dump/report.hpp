#pragma once

#include "tools/text/table.hpp"

#include <streamfile/overview.hpp>

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

// Turns an `Overview` of a file into the lines that `ssdump info` and `ssdump watch` show. These
// functions neither read the clock nor use the terminal.
namespace streamfile::tools {

/// A report that does not list every key chooses from a sample of this many, to bound its memory.
inline constexpr std::size_t sampled_keys = 10'000;

/// The space that a report may take, in columns, lines, and rows of each table.
struct Room {
    std::size_t width = unlimited;
    std::size_t height = unlimited;
    std::size_t rows_per_table = 20;
};

/// An overview, and when it was taken.
struct Sample {
    Overview overview;
    std::chrono::steady_clock::time_point taken;
};

/// Returns the lines of the report, with no LF or other control character. A table that is too long
/// keeps the rows that matter most, and says how many it leaves out.
std::vector<std::string> report(std::string_view file_name, const Overview& overview,
                                const Room& room);

/// Returns a report whose first line is `heading`, with columns for the rates since `earlier`. If
/// `earlier` is null, those columns show no figures.
std::vector<std::string> live_report(std::string_view heading, const Sample& sample,
                                     const Sample* earlier, const Room& room);

}  // namespace streamfile::tools
