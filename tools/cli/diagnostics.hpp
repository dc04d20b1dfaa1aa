#pragma once

#include <streamfile/error.hpp>
#include <streamfile/inspect.hpp>
#include <streamfile/logging.hpp>

#include <chrono>
#include <string_view>

// What a tool says on standard error.
namespace streamfile::tools {

/// Writes one line to standard error, starting with the program's name. Control characters are
/// escaped.
void note(std::string_view message);

/// Writes a log line with `note`. Pass it as `StoreOptions::log`.
void note_event(const LogEvent& event);

/// Whether standard input and standard error are both terminals.
bool can_ask();
/// Asks a question on the terminal, and returns whether the answer is yes. The end of input counts
/// as no.
bool ask(std::string_view question);

/// Makes the error "cannot `action`: cause", where the cause is the text for the `errno` value
/// `number`.
tl::unexpected<Error> errno_failure(int number, std::string_view action);

/// A line of progress that is rewritten in place, and erased by the destructor. It appears only on
/// a terminal. `due` stays false for the first half second, so a quick command shows no progress.
class ProgressLine {
public:
    explicit ProgressLine(bool wanted = true);
    ProgressLine(const ProgressLine&) = delete;
    ProgressLine& operator=(const ProgressLine&) = delete;
    ~ProgressLine();

    /// Whether it is time to call `show` again.
    [[nodiscard]] bool due() const { return enabled_ && Clock::now() >= due_; }
    void show(std::string_view text);
    /// Returns a progress callback for a library call, which shows "`verb` 1.0 MiB of 2.0 MiB". The
    /// callback must not outlive this object.
    [[nodiscard]] Progress of_bytes(std::string_view verb);

private:
    using Clock = std::chrono::steady_clock;

    bool enabled_;
    bool shown_ = false;
    Clock::time_point due_;
};

}  // namespace streamfile::tools
