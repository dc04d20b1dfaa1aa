#pragma once

#include <streamfile/replication.hpp>

#include "engine/io/disk.hpp"

namespace streamfile::detail {

/// Does `streamfile::replicate`, in an environment that a test may have changed.
Result<void> replicate(const std::filesystem::path& file, const std::filesystem::path& place,
                       const ReplicateOptions& options, Environment environment);

}  // namespace streamfile::detail
