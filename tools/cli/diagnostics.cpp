#include "tools/cli/diagnostics.hpp"

#include "format/errors/try.hpp"
#include "tools/text/escape.hpp"
#include "tools/text/quantity.hpp"

#include <strings.h>
#include <unistd.h>
#include <cerrno>
#include <cstdio>
#include <iostream>
#include <sstream>
#include <system_error>
#include <tuple>

namespace streamfile::tools {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view erase_line = "\r\x1b[K";

bool on_terminal() {
    return ::isatty(STDERR_FILENO) == 1;
}

void say(std::string_view text) {
    // The result is ignored, because a failure to write to standard error cannot be reported
    // anywhere.
    std::ignore = std::fwrite(text.data(), 1, text.size(), stderr);
}

}  // namespace

void note(std::string_view message) {
    std::string line{on_terminal() ? erase_line : ""};
    append_printable(line, fmt::format("{}: {}", program_invocation_short_name, message));
    say(line + '\n');
}

void note_event(const LogEvent& event) {
    note(fmt::format("{}: {}", to_string(event.level), event.message));
}

bool can_ask() {
    return on_terminal() && ::isatty(STDIN_FILENO) == 1;
}

bool ask(std::string_view question) {
    std::string line;
    append_printable(line, question);
    say(line + " [y/N] ");
    std::string answer;
    std::getline(std::cin, line);
    std::istringstream{line} >> answer;
    return std::cin &&
           (::strcasecmp(answer.c_str(), "y") == 0 || ::strcasecmp(answer.c_str(), "yes") == 0);
}

tl::unexpected<Error> errno_failure(int number, std::string_view action) {
    return detail::fail(ErrorCode::io, "cannot {}: {}", action,
                        std::generic_category().message(number));
}

ProgressLine::ProgressLine(bool wanted)
    : enabled_(wanted && on_terminal()), due_(Clock::now() + 500ms) {}

ProgressLine::~ProgressLine() {
    if (shown_) say(erase_line);
}

void ProgressLine::show(std::string_view text) {
    if (!enabled_) return;
    say(fmt::format("{}{}", erase_line, text));
    shown_ = true;
    due_ = Clock::now() + 100ms;
}

Progress ProgressLine::of_bytes(std::string_view verb) {
    return [this, verb = std::string{verb}](std::uint64_t done_bytes, std::uint64_t total_bytes) {
        if (!due()) return;
        show(fmt::format("{} {} of {}", verb, format_size(done_bytes), format_size(total_bytes)));
    };
}

}  // namespace streamfile::tools
