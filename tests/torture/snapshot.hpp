#pragma once

#include "engine/io/disk.hpp"
#include "tests/torture/model.hpp"

namespace streamfile::testing {

/// Reads a file both by a scan and through the index. Fails if the two disagree, if a sequence is
/// missing, or if `verify` finds damage. A file that does not exist gives an empty snapshot.
Result<Snapshot> take_snapshot(const std::filesystem::path& path,
                               const detail::Environment& environment, bool may_have_torn_slots);

}  // namespace streamfile::testing
