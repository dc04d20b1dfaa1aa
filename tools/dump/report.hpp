#pragma once

#include "tools/text/table.hpp"

#include <streamfile/overview.hpp>

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

// Turns an overview into the lines that `info` and `watch` show. Knows no clock and no terminal.
namespace streamfile::tools {

/// The room that a report may take.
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

/// Lines with no LF and no control character. A table that is too long keeps the rows that matter
/// most, and says how many it leaves out.
std::vector<std::string> report(std::string_view file_name, const Overview& overview,
                                const Room& room);

/// The same under a line of the caller's, with the rates since `earlier`, which may be null.
std::vector<std::string> live_report(std::string_view heading, const Sample& sample,
                                     const Sample* earlier, const Room& room);

}  // namespace streamfile::tools
