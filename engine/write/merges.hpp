#pragma once

#include "engine/write/appender.hpp"
#include "format/file/sorted_run.hpp"

// Merges a catalog's sorted runs, so that a search has few to look at. A writer that adds names
// takes each merge a step further now and then, and a checkpoint records how far it has come. So no
// step is long, and any writer can go on with a merge that another has begun.
namespace streamfile::detail {

/// Marks the runs that are to be merged next: at least four neighbours, of which none is much
/// larger than the newer ones among them together. This keeps both the number of runs, and the
/// number of times that a name is written again, logarithmic.
void plan_merges(RunList& runs);

/// Reads about `step_bytes` of the inputs of each merge, and writes the result. A merge that ends
/// replaces its inputs in `runs`. The appender must be idle.
Result<void> advance_merges(Appender& appender, RunList& runs, std::uint64_t step_bytes);

}  // namespace streamfile::detail
