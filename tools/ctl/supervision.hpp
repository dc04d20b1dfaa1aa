#pragma once

#include "engine/io/descriptor.hpp"

#include <streamfile/error.hpp>

#include <sys/types.h>
#include <chrono>
#include <optional>
#include <string>

namespace streamfile::tools {

/// What is watched of a command while it runs.
struct Supervision {
    /// With a timeout, the command leads a process group of its own, so that its children can be
    /// ended with it.
    std::optional<std::chrono::nanoseconds> timeout;
    /// Whether its standard error passes through this process, which keeps the end.
    bool keeps_errors = false;
};

struct Observed {
    bool has_timed_out = false;
    /// The end of the command's standard error, without the last line break.
    std::string errors;
};

/// Watches a child until it has exited, and leaves it to be reaped. `errors` is the pipe from its
/// standard error, if that is kept. At the timeout its group gets SIGTERM, and then SIGKILL once
/// the child has exited or a second has passed. With nothing to watch, this returns at once.
Result<Observed> supervise(pid_t child, const detail::Descriptor& errors,
                           const Supervision& supervision);

}  // namespace streamfile::tools
