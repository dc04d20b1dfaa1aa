#pragma once

#include "bench/harness/figures.hpp"
#include "bench/harness/settings.hpp"
#include "tools/cli/command_line.hpp"

#include <span>

namespace streamfile::bench {

/// Declares the options that all commands take. The help shows the values in `settings` as the
/// defaults.
void declare_common(tools::CommandLine& line, Settings& settings);
/// Declares the options that choose among `works`, and say how long to run them.
void declare_choice(tools::CommandLine& line, Settings& settings, std::span<const Work> works);
/// Declares the options that only the commands `disk` and `compare` take.
void declare_works(tools::CommandLine& line, Settings& settings);

}  // namespace streamfile::bench
