#pragma once

#include <streamfile/error.hpp>

// Turns a request to stop into an error, so that the benchmark's files are removed on the way out.
namespace streamfile::bench {

/// Catches SIGINT, SIGTERM and SIGHUP from now on, unless they are ignored.
Result<void> catch_interruptions();

Result<void> check_not_interrupted();

}  // namespace streamfile::bench
