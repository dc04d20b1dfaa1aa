#pragma once

#include <streamfile/error.hpp>

#include <string>
#include <string_view>

namespace streamfile::tools {

/// Buffered standard output. After the first failure it drops all it is given, so a command only
/// has to stop when `good` is false, and `run_program` reports the cause.
class Output {
public:
    /// `text` is never split between two writes, so lines that are given whole stay whole.
    void write(std::string_view text);
    void flush();

    [[nodiscard]] bool good() const { return error_number_ == 0; }

    /// Flushes, and tells of any failure. A pipe that its reader closed is none.
    Result<void> finish();

private:
    std::string buffer_;
    int error_number_ = 0;
};

/// Whether standard output is a regular file, and so cannot mix with progress on a terminal.
bool output_is_file();

/// Makes the process end quietly as soon as standard output is a pipe with no reader, even while
/// it sleeps and has nothing to write. Only for a program that has nothing to clean up.
void exit_when_output_closes();

}  // namespace streamfile::tools
