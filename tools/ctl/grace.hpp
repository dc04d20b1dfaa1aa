#pragma once

#include <streamfile/error.hpp>

// Ctrl-C reaches a whole pipeline at once, and its stages then write what they still hold. So the
// program at its end must outlive them. All of this is for the main thread.
namespace streamfile::tools {

/// From now on the first SIGINT or SIGTERM ends the process only once it has waited for input for
/// 3 s on end, or after 30 s. A second ends it at once.
Result<void> delay_stop_signals();
/// Says when the program starts and stops waiting for input.
void set_waiting_for_input(bool is_waiting);
bool has_stop_signal();

}  // namespace streamfile::tools
