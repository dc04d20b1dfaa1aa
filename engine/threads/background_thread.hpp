#pragma once

#include <streamfile/error.hpp>

#include <functional>
#include <thread>

namespace streamfile::detail {

/// Starts a thread that takes none of the host program's signals.
Result<std::thread> start_background_thread(std::function<void()> work);

}  // namespace streamfile::detail
