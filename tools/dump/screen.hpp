#pragma once

#include "engine/io/descriptor.hpp"
#include "tools/cli/output.hpp"
#include "tools/dump/report.hpp"

#include <termios.h>
#include <chrono>
#include <csignal>
#include <optional>
#include <string>
#include <vector>

namespace streamfile::tools {

/// A full-screen display on the terminal that is standard output. Key presses are read from
/// standard input if that is a terminal. Use the class only in a process with one thread.
class Screen {
public:
    enum class Event : std::uint8_t {
        deadline,
        /// The terminal's size has changed, or the process has resumed after being stopped.
        redraw,
        /// The user typed `q`, a signal asked the process to end, or the terminal is gone.
        quit,
    };

    explicit Screen(Output& output) : output_(output) {}
    Screen(const Screen&) = delete;
    Screen& operator=(const Screen&) = delete;
    ~Screen();

    /// Takes over the terminal. In a background job, the process is first suspended until the job
    /// is brought to the foreground.
    Result<void> borrow();
    /// Restores what was shown, the cursor, the terminal's modes and the handling of signals.
    Result<void> give_back();

    [[nodiscard]] static Result<Room> room();
    /// Replaces what is shown. The lines must fit.
    void show(const std::vector<std::string>& lines);
    /// Waits for the next event. On Ctrl-Z it gives the terminal back for as long as the process is
    /// stopped.
    Result<Event> wait(std::chrono::steady_clock::time_point deadline);

private:
    Result<Event> take_signal();

    Output& output_;
    detail::Descriptor signals_;
    /// The state that `give_back` restores.
    std::optional<sigset_t> signal_mask_;
    std::optional<termios> modes_;
    bool is_shown_ = false;
};

}  // namespace streamfile::tools
