#pragma once

#include "bench/harness/figures.hpp"
#include "bench/harness/settings.hpp"

#include <string>
#include <vector>

namespace streamfile::bench {

/// Returns a table with a row for each series.
std::string text_report(const Settings& settings, const std::vector<Series>& all);

/// Returns one JSON object. Its field `results` has the best method of each system at each
/// benchmark, and its field `slower_methods` has the other methods.
std::string json_report(const Settings& settings, const std::vector<Series>& all);

}  // namespace streamfile::bench
