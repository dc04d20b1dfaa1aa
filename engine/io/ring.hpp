#pragma once

#include "engine/io/disk.hpp"

namespace streamfile::detail {

/// A queue on io_uring that reads from one descriptor and writes to another. Nothing if the kernel
/// refuses it.
std::unique_ptr<IoQueue> make_ring(int buffered, int direct);

}  // namespace streamfile::detail
