#pragma once

#include "engine/io/descriptor.hpp"
#include "engine/io/shared_memory.hpp"

#include <filesystem>
#include <memory>

// `FILE.lock`, through which the processes that use a data file work together. In each function,
// `location` is the path of the data file, with no symbolic link in it.
namespace streamfile::detail {

std::filesystem::path lock_file_of(const std::filesystem::path& location);

/// Opens the lock file for reading and writing, with `flags` added, and creates it if need be.
Result<Descriptor> open_lock_file(const std::filesystem::path& location, int flags = 0);

/// Implements `Disk::share`, by mapping the start of the lock file.
Result<std::unique_ptr<SharedMemory>> map_lock_file(const std::filesystem::path& location,
                                                    std::size_t size_bytes, bool creates);

}  // namespace streamfile::detail
