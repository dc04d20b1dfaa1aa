#pragma once

#include "engine/write/appender.hpp"

namespace streamfile::detail {

/// Whether enough was written since the last checkpoint to make opening the file slow.
bool is_checkpoint_due(const Appender& appender);

enum class Coverage : std::uint8_t {
    /// Only what has changed since the last checkpoint, unless a full one is due anyway.
    changes,
    full,
};

/// Adds the newest blocks to the index, and writes the catalog's keys and entries. The caller must
/// hold the write lock, and the appender must be idle.
Result<void> write_checkpoint(Appender& appender, Coverage coverage = Coverage::changes);

}  // namespace streamfile::detail
