#pragma once

#include <streamfile/error.hpp>

#include <functional>
#include <thread>

namespace streamfile::detail {

/// Starts a thread with all signals blocked, so that it never receives one meant for the host
/// program.
Result<std::thread> start_background_thread(std::function<void()> work);

}  // namespace streamfile::detail
