#pragma once

#include "bench/harness/settings.hpp"
#include "tools/cli/command_line.hpp"

namespace streamfile::bench {

/// What all commands take. The help gives as defaults what `settings` holds.
void declare_common(tools::CommandLine& line, Settings& settings);
/// What `disk` and `compare` take besides.
void declare_works(tools::CommandLine& line, Settings& settings);

}  // namespace streamfile::bench
