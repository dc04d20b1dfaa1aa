#pragma once

#include <streamfile/logging.hpp>

namespace streamfile::detail {

/// Gives the event to `sink` as one line, with its control characters replaced. The line goes to
/// standard error instead if the sink is empty or throws.
void write_log_line(const LogSink& sink, LogEvent event);

/// Whether the calling thread is inside a call of the user's log sink.
[[nodiscard]] bool is_in_log_sink();

}  // namespace streamfile::detail
