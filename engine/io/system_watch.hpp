#pragma once

#include "engine/io/disk.hpp"

namespace streamfile::detail {

/// Watches the file that is open as `descriptor`, with inotify.
Result<std::unique_ptr<Watch>> make_system_watch(int descriptor, const std::filesystem::path& path);

}  // namespace streamfile::detail
