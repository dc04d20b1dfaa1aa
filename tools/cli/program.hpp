#pragma once

#include "tools/cli/command_line.hpp"
#include "tools/cli/exit_status.hpp"
#include "tools/cli/output.hpp"

#include <streamfile/error.hpp>

#include <string_view>
#include <vector>

namespace streamfile::tools {

struct Command {
    std::string_view name;
    std::string_view summary;
    /// A whole command line, for the help.
    std::string_view example;
    /// An error is printed, and ends the program with `ExitStatus::failed`.
    Result<ExitStatus> (*run)(CommandLine& line, Output& output);
};

struct Program {
    std::string_view name;
    std::string_view summary;
    std::vector<Command> commands;
    /// What runs when the first argument names no command. If empty, that is wrong usage.
    std::string_view default_command = {};
};

/// The whole of a tool's `main`.
int run_program(const Program& program, int argc, const char* const* argv);

}  // namespace streamfile::tools
