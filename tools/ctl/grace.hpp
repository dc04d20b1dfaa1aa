#pragma once

#include <streamfile/error.hpp>

// Ctrl-C reaches a whole pipeline at once, and its stages then write what they still hold. So the
// program at its end must outlive them.
namespace streamfile::tools {

/// From now on the first SIGINT or SIGTERM ends the process only after three seconds.
Result<void> delay_stop_signals();
bool has_stop_signal();

}  // namespace streamfile::tools
