#pragma once

#include "engine/write/appender.hpp"

namespace streamfile::detail {

/// Whether the tail has grown as long as an opening process should have to read.
bool is_checkpoint_due(const Appender& appender);

enum class Coverage : std::uint8_t {
    /// What has changed, unless it is time to start a new chain.
    changes,
    full,
};

/// Indexes the blocks that are not yet, and writes the key table and the entries. For the holder of
/// the write lock, with the appender idle.
Result<void> write_checkpoint(Appender& appender, Coverage coverage = Coverage::changes);

}  // namespace streamfile::detail
