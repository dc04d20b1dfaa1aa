#pragma once

#include "engine/io/disk.hpp"

namespace streamfile::detail {

/// A disk that keeps its files in memory, never fails, and draws the same random numbers for the
/// same seed. A file may be opened many times, and the handles take turns as processes do.
/// Watches have no descriptor, and wait in real time. Thread-safe.
std::shared_ptr<Disk> memory_disk(std::uint64_t seed = 0);

}  // namespace streamfile::detail
