#pragma once

#include "tools/cli/output.hpp"

#include <streamfile/overview.hpp>

namespace streamfile::tools {

/// Writes one JSON object, with a line for each row. Rows are converted to JSON one at a time, to
/// save memory.
void write_json(const Overview& overview, Output& output);

}  // namespace streamfile::tools
