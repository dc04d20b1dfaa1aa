#pragma once

#include "bench/harness/figures.hpp"
#include "bench/harness/settings.hpp"

#include <string>
#include <vector>

namespace streamfile::bench {

/// Every series, in a table.
std::string text_report(const Settings& settings, const std::vector<Series>& all);

/// `results` has the best method of each system at each work, and `slower_methods` the others.
std::string json_report(const Settings& settings, const std::vector<Series>& all);

}  // namespace streamfile::bench
