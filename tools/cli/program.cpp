#include "tools/cli/program.hpp"

#include "format/errors/try.hpp"
#include "format/text/name.hpp"
#include "tools/cli/diagnostics.hpp"

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <new>

namespace streamfile::tools {
namespace {

const Command* find_command(const Program& program, std::string_view name) {
    const auto command = std::ranges::find(program.commands, name, &Command::name);
    return command == program.commands.end() ? nullptr : &*command;
}

CommandLine::Help help_for(const Program& program, const Command& command) {
    return {fmt::format("{} {}", program.name, command.name), std::string{command.summary},
            fmt::format("Example:\n  {}", command.example)};
}

CommandLine::Help help_for(const Program& program) {
    std::string commands;
    std::string examples;
    std::size_t width = 0;
    for (const Command& command : program.commands) width = std::max(width, command.name.size());
    for (const Command& command : program.commands) {
        commands += fmt::format("  {:<{}}  {}{}\n", command.name, width, command.summary,
                                command.name == program.default_command ? " (the default)" : "");
        examples += fmt::format("  {}\n", command.example);
    }
    return {std::string{program.name}, std::string{program.summary},
            fmt::format("Commands, each with its own --help:\n{}\nExamples:\n{}\n"
                        "Exit status: 0 fine, 1 failed, 2 wrong usage, 3 finished but met damage",
                        commands, examples)};
}

Result<ExitStatus> dispatch(const Program& program, std::vector<std::string> arguments,
                            Output& output) {
    const std::string first = arguments.empty() ? "" : arguments.front();
    if (first == "--version") {
        output.write(fmt::format("{} {}\n", program.name, STREAMFILE_VERSION));
        return ExitStatus::fine;
    }
    if (const Command* command = find_command(program, first)) {
        arguments.erase(arguments.begin());
        CommandLine line{help_for(program, *command), std::move(arguments), output};
        return command->run(line, output);
    }

    CommandLine line{help_for(program), std::move(arguments), output};
    if (const Command* command = find_command(program, program.default_command)) {
        return command->run(line, output);
    }
    if (first == "--help" || first == "-h") return line.parse().value_or(ExitStatus::fine);
    return line.refuse(first.empty() ? "a command is required"
                                     : detail::quoted(first) + " is not a command");
}

Result<ExitStatus> run(const Program& program, std::vector<std::string> arguments, Output& output) {
    // Ignore the signals for a closed pipe and for the limit on file size, which would kill the
    // process. The write then fails with an error that the command can handle.
    for (const int number : {SIGPIPE, SIGXFSZ}) {
        if (std::signal(number, SIG_IGN) == SIG_ERR) return errno_failure(errno, "ignore a signal");
    }
    try {
        return dispatch(program, std::move(arguments), output);
    } catch (const std::bad_alloc&) {
        return errno_failure(ENOMEM, "go on");
    }
}

}  // namespace

int run_program(const Program& program, int argc, const char* const* argv) {
    Output output;
    const auto status = run(program, {argv + std::min(argc, 1), argv + argc}, output);
    const auto finished = output.finish();
    if (!status) note(status.error().message);
    if (!finished) note(finished.error().message);
    return static_cast<int>(status && finished ? *status : ExitStatus::failed);
}

}  // namespace streamfile::tools
