#pragma once

#include <streamfile/replication.hpp>

#include "engine/io/disk.hpp"
#include "engine/replica/place.hpp"

namespace streamfile::detail {

/// Does `streamfile::restore` for a replica.
Result<Restored> restore_replica(ReplicaPlace& place, const std::filesystem::path& file,
                                 const RestoreOptions& options, const Environment& environment);

}  // namespace streamfile::detail
