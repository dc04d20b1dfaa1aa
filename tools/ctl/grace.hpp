#pragma once

#include <streamfile/error.hpp>

// Ctrl-C reaches all stages of a pipeline at once, and each stage then writes out what it still
// holds. These functions let the last program of the pipeline outlive the earlier stages, so that
// it can store their output. Call the functions only on the main thread.
namespace streamfile::tools {

/// After this call, the first SIGINT or SIGTERM does not end the process at once. The process ends
/// when it has waited 3 s in a row for input, or 30 s after the signal, or at a second signal.
Result<void> delay_stop_signals();
/// Call this with true before each wait for input, and with false after it.
void set_waiting_for_input(bool is_waiting);
/// Whether SIGINT or SIGTERM has arrived since `delay_stop_signals`.
bool has_stop_signal();

}  // namespace streamfile::tools
