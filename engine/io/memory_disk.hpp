#pragma once

#include "engine/io/disk.hpp"

namespace streamfile::detail {

/// A disk that keeps its files in memory, never fails, and draws the same random numbers in every
/// run. A file may be opened many times, and its locks exclude the other handles as they
/// would other processes. `Watch::descriptor` returns -1, and `Watch::wait` waits in real time.
/// Thread-safe.
std::shared_ptr<Disk> memory_disk();

}  // namespace streamfile::detail
