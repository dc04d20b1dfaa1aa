#pragma once

#include "engine/io/descriptor.hpp"
#include "format/bytes/offset.hpp"

#include <functional>
#include <string>
#include <vector>

// Starts other programs.
namespace streamfile::detail {

/// A file in memory, with no name, which serves a child process as a standard stream. Unlike a
/// pipe, it never makes either side wait, and is not cut short if this process dies.
class ScratchFile {
public:
    static Result<ScratchFile> create();

    [[nodiscard]] const Descriptor& descriptor() const { return descriptor_; }
    Result<void> write(Offset offset, std::string_view bytes);
    [[nodiscard]] Result<std::uint64_t> size_bytes() const;
    /// Returns up to `max_bytes` from its start.
    [[nodiscard]] Result<std::string> start(std::size_t max_bytes) const;
    /// Calls `visit` with each line that ends in LF, without the LF.
    Result<void> for_each_line(const std::function<void(std::string_view)>& visit) const;

private:
    explicit ScratchFile(Descriptor descriptor) : descriptor_(std::move(descriptor)) {}
    [[nodiscard]] Result<std::string> read(Offset offset, std::size_t max_bytes) const;

    Descriptor descriptor_;
};

struct Spawn {
    /// A program and its arguments. A program with no slash is looked up on `PATH`.
    std::vector<std::string> command;
    /// Each is `NAME=VALUE`, and changes this process's environment for the child. A variable with
    /// an empty value is unset.
    std::vector<std::string> variables = {};
    /// The child's standard input, output and error. Where one is -1, it has this process's.
    int input = -1;
    int output = -1;
    int errors = -1;
    bool has_own_group = false;
};

/// Starts a child process, in which no signal is blocked or ignored. The caller must reap it.
Result<pid_t> spawn(Spawn what);

struct Ended {
    /// The exit status, or 128 plus the number of the signal that ended the program.
    int status = 0;
    ScratchFile output;
    ScratchFile errors;
};

/// Runs a program to its end, in a process group of its own so that Ctrl-C does not reach it. It
/// calls `go_on` every few milliseconds. If that fails, it kills the program and returns the error.
Result<Ended> run_subprocess(std::vector<std::string> command, const ScratchFile& input,
                             const std::function<Result<void>()>& go_on);

}  // namespace streamfile::detail
