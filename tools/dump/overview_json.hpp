#pragma once

#include "tools/cli/output.hpp"

#include <streamfile/overview.hpp>

namespace streamfile::tools {

/// Writes one JSON object, with a line for each row. Rows are converted to JSON one at a time, to
/// save memory.
/// If the overview has only a sample of the keys, `all_keys` lists them. Otherwise it is null.
Result<void> write_json(const Overview& overview, Cursor<KeyInfo>* all_keys, Output& output);

}  // namespace streamfile::tools
