#pragma once

#include "engine/batch/commit.hpp"
#include "engine/log/log.hpp"
#include "engine/write/draft.hpp"

#include <functional>

// Checks what a commit asks of the file: its requirements, its records' idempotency keys and their
// `expected_last`. The caller holds the write lock.
namespace streamfile::detail {

/// Returns the value that an entry has once all earlier commits are applied.
using EntryLookup = std::function<Result<std::optional<std::string>>(std::string_view name)>;

/// A record whose idempotency key was used before. It is not appended.
struct Repeat {
    /// The record's index in its commit.
    std::size_t record = 0;
    /// The sequence of the first record with that idempotency key. It is 0 if that record is in the
    /// same commit, at the index `first_record`.
    Sequence sequence = 0;
    std::size_t first_record = 0;
};

/// Fails if the commit has anything that a file of format 1 cannot store.
Result<void> check_format(const Log& log, const CommitView& commit);

/// Returns the repeats among the commit's records, in order.
Result<std::vector<Repeat>> find_repeats(const Log& log, const CommitView& commit,
                                         const EntryLookup& look_up);

/// Fails with `conflict` unless the commit's requirements hold.
Result<void> check_requirements(const Log& log, const CommitView& commit,
                                const EntryLookup& look_up);

/// Fails with `conflict` unless each `expected_last` holds. `keys` has the key of each record as it
/// is before the commit, or null for a repeat.
Result<void> check_expected_last(const Log& log, const CommitView& commit,
                                 std::span<Draft::Key* const> keys);

}  // namespace streamfile::detail
