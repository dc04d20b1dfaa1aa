#pragma once

#include "engine/io/disk.hpp"

namespace streamfile::detail {

/// Makes a queue on io_uring, or returns null if the kernel refuses. Both descriptors are of the
/// same file. Writes, and reads from the device, use `direct`. Other reads use `buffered`.
std::unique_ptr<IoQueue> make_ring(int buffered, int direct);

}  // namespace streamfile::detail
