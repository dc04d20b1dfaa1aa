#pragma once

#include "bench/harness/figures.hpp"
#include "bench/harness/settings.hpp"

#include <string>
#include <vector>

namespace streamfile::bench {

/// Returns a table with a row for each series.
std::string text_report(const Settings& settings, const std::vector<Series>& all);

/// Returns one JSON object. Its `results` has the best method of each system at each work, and its
/// `slower_methods` has the others.
std::string json_report(const Settings& settings, const std::vector<Series>& all);

}  // namespace streamfile::bench
