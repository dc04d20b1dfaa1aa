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
    /// Runs the command. If it returns an error, the program prints that and ends with
    /// `ExitStatus::failed`.
    Result<ExitStatus> (*run)(CommandLine& line, Output& output);
};

struct Program {
    std::string_view name;
    std::string_view summary;
    std::vector<Command> commands;
    /// The command that runs when the first argument names none. If this is empty, naming no
    /// command is wrong usage.
    std::string_view default_command = {};
};

/// Runs the command that the arguments name, and returns the status for `main` to return.
int run_program(const Program& program, int argc, const char* const* argv);

}  // namespace streamfile::tools
