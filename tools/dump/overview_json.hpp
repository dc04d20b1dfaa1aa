#pragma once

#include "tools/cli/output.hpp"

#include <streamfile/overview.hpp>

namespace streamfile::tools {

/// Writes one JSON object, with a line for each row, and never holds more than one row as JSON.
void write_json(const Overview& overview, Output& output);

}  // namespace streamfile::tools
