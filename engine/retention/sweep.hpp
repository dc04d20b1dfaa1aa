#pragma once

#include "engine/write/writer.hpp"

namespace streamfile::detail {

/// Punches holes where the pages within `regions` hold only what is freed or superseded. Each
/// region must start at a frame, and the caller must hold `Claim::retention`.
///
/// Returns the number of bytes punched. That is 0 if the checkpoints which a sweep writes would
/// take more space than it returns. Returns nothing if another handle, such as a backup, needs
/// freed bytes to stay.
Result<std::optional<std::uint64_t>> sweep(Log& log, Writer& writer,
                                           std::span<const Extent> regions);

/// Sorts the extents, and joins those that touch.
void join(std::vector<Extent>& extents);

}  // namespace streamfile::detail
