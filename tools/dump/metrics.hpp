#pragma once

#include "tools/cli/output.hpp"

#include <streamfile/overview.hpp>

#include <span>

namespace streamfile::tools {

/// Writes the overview in the text format of Prometheus, with `file_name` as a label. `oldest` has
/// what `oldest_unsettled` gives for each subscription.
void write_metrics(std::string_view file_name, const Overview& overview,
                   std::span<const std::optional<Timestamp>> oldest, Timestamp now, Output& output);

}  // namespace streamfile::tools
