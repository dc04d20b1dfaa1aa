#pragma once

#include "engine/batch/commit.hpp"
#include "engine/write/appender.hpp"

// A wide commit is one that touches very many keys and entries. As one frame it would have to be in
// the memory of every handle at once. So it is written as a series of frames, with checkpoints
// between them. The series starts with an empty frame, the "gate", which is invalid until all the
// others are durable. No reader gets past the gate before that, and so the commit lands whole or
// not at all.
namespace streamfile::detail {

bool is_wide(const CommitView& commit, const Log& log);

/// Checks and writes a wide commit, and fills in `sequences` and `repeats` as `Writer::commit`
/// does. `appender` must be idle. After a failure, call its `undo_failed_writes`.
Result<void> write_wide_commit(const CommitView& commit, const StoreOptions& options,
                               Appender& appender, std::span<Sequence> sequences,
                               std::vector<std::size_t>& repeats);

}  // namespace streamfile::detail
