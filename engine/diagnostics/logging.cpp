#include "engine/diagnostics/logging.hpp"

#include <fmt/format.h>
#include <algorithm>
#include <cstdio>
#include <string>

namespace streamfile {

std::string_view to_string(LogLevel level) {
    if (level == LogLevel::info) return "info";
    return level == LogLevel::warning ? "warning" : "error";
}

namespace detail {
namespace {

/// How many calls of a log sink this thread is inside. The calls can nest, because a sink may do
/// something that logs another line.
thread_local int sink_depth = 0;

void write_to_standard_error(const LogEvent& event) {
    const std::string_view origin = event.app.empty() ? "streamfile" : event.app;
    const std::string line =
        fmt::format("{}: {}: {}\n", event.subscription.empty() ? origin : event.subscription,
                    to_string(event.level), event.message);
    // If standard error cannot be written, there is nowhere to report that.
    (void)std::fwrite(line.data(), 1, line.size(), stderr);
}

}  // namespace

void write_log_line(const LogSink& sink, LogEvent event) {
    // The message may hold control characters, because it can include a path or the error from an
    // app's hook, and callers do not escape those.
    std::string line{event.message};
    std::ranges::replace_if(
        line, [](unsigned char byte) { return byte < ' ' || byte == 0x7F; }, '?');
    event.message = line;
    if (!sink) return write_to_standard_error(event);
    bool has_thrown = false;
    ++sink_depth;
    try {
        sink(event);
    } catch (...) {
        has_thrown = true;
    }
    --sink_depth;
    if (has_thrown) write_to_standard_error(event);
}

bool is_in_log_sink() {
    return sink_depth > 0;
}

}  // namespace detail
}  // namespace streamfile
