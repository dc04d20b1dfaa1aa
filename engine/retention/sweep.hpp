#pragma once

#include "engine/write/writer.hpp"

namespace streamfile::detail {

/// Returns to the file system the pages within `regions` that hold only what is freed or
/// superseded, unless that would take more room than it gives. Each region starts at a frame.
/// Gives how much it returned, or nothing if someone needs freed bytes to stay.
///
/// For the holder of the claim to upkeep.
Result<std::optional<std::uint64_t>> sweep(Log& log, Writer& writer,
                                           std::span<const Extent> regions);

/// Sorts the extents, and joins those that touch.
void join(std::vector<Extent>& extents);

}  // namespace streamfile::detail
