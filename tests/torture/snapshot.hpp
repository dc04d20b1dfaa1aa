#pragma once

#include "engine/io/disk.hpp"
#include "tests/torture/model.hpp"

namespace streamfile::testing {

/// Reads a file in every way that there is. Fails if they disagree, if sequences have a gap, or if
/// `verify` finds damage. A file that does not exist holds nothing.
Result<Snapshot> take_snapshot(const std::filesystem::path& path,
                               const detail::Environment& environment, bool may_have_torn_slots);

}  // namespace streamfile::testing
