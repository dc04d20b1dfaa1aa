#pragma once

#include <streamfile/error.hpp>

#include <string>
#include <string_view>

namespace streamfile::tools {

/// Buffered standard output. After the first failed write it discards all further text. A command
/// therefore need not check each write: it only has to stop once `good` is false, and `run_program`
/// reports the cause.
class Output {
public:
    /// Buffers `text`. One call's text is always flushed together, so whole lines stay whole.
    void write(std::string_view text);
    void flush();

    [[nodiscard]] bool good() const { return error_number_ == 0; }

    /// Flushes, and returns the first write error. A pipe that its reader has closed is not an
    /// error.
    Result<void> finish();

private:
    std::string buffer_;
    int error_number_ = 0;
};

/// Whether standard output is a regular file. If it is, the output does not reach the terminal, so
/// a command can show a progress line there without the two getting mixed up.
bool output_is_file();

/// If standard output is a pipe, starts a thread that ends the process with status 0 as soon as the
/// pipe loses its reader, even if nothing is being written. No destructors run, so use it only in a
/// program that has nothing to clean up.
void exit_when_output_closes();

}  // namespace streamfile::tools
