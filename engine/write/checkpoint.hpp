#pragma once

#include "engine/write/appender.hpp"

namespace streamfile::detail {

/// Whether enough was written since the last checkpoint to make opening the file slow, or to make
/// the catalog take too much memory, or whether merges must take a step.
bool is_checkpoint_due(const Appender& appender);
/// Whether enough was written that other handles, when they wake, would gain by skipping it.
bool is_interim_checkpoint_due(const Log& log);

enum class Coverage : std::uint8_t {
    /// Only what has changed since the last checkpoint, unless a full one is due anyway.
    changes,
    /// The same, for other handles to skip to. It need not be synced before the next is written.
    interim,
    /// Only the changes too, for a file that is being closed. Whoever opens it next must read its
    /// tables, so less is left in them.
    closing,
    /// All that is not in a sorted run. It also leaves less in its tables, since it is written
    /// twice.
    full,
};

/// Adds the newest blocks to the index, and writes the keys and entries that the catalog holds in
/// memory: to a table or, if they are many, to a new sorted run. The caller must hold the write
/// lock, and the appender must be idle.
Result<void> write_checkpoint(Appender& appender, Coverage coverage = Coverage::changes);

/// Does now the spill that a checkpoint of `Coverage::closing` or `full` would do, if any. That
/// checkpoint is then quick.
Result<void> spill_early(Appender& appender);

}  // namespace streamfile::detail
