#pragma once

#include "tools/cli/program.hpp"

// The commands of ssctl, each in the file of its name.
namespace streamfile::tools {

Result<ExitStatus> run_append(CommandLine& line, Output& output);
Result<ExitStatus> run_consume(CommandLine& line, Output& output);

}  // namespace streamfile::tools
