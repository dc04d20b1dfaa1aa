#pragma once

#include "engine/batch/commit.hpp"
#include "engine/log/log.hpp"
#include "engine/write/draft.hpp"

#include <functional>

// Checks what a commit asks of the file: its requirements, the value lock, its records' idempotency
// keys and their `expected_last`. The caller holds the write lock.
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

/// Whether the commit counts as made already, because all its records are repeats.
inline bool is_made_already(const CommitView& commit, std::size_t repeat_count) {
    return commit.repeats_as_a_whole && repeat_count > 0 && repeat_count == commit.records.size();
}

/// Fails unless the commit's requirements hold: with `value_has_changed` for one on values or on
/// the value lock, and with `conflict` for any other. `has_unwritten` says whether an earlier
/// commit, which the log does not show yet, changes an entry whose name has the given prefix.
Result<void> check_requirements(Log& log, const CommitView& commit, const EntryLookup& look_up,
                                const std::function<bool(std::string_view)>& has_unwritten);

/// Fails with `value_is_locked` if the commit changes a value that the value lock covers. The
/// lock's holder gets past it by making the lock one of the commit's requirements.
Result<void> check_value_lock(const Log& log, const CommitView& commit, const EntryLookup& look_up);

/// Whether the commit sets or erases a user's value.
bool changes_values(const CommitView& commit);

/// Fails with `conflict` unless each `expected_last` holds. `keys` has the key of each record as it
/// is before the commit, or null for a repeat.
Result<void> check_expected_last(const Log& log, const CommitView& commit,
                                 std::span<Draft::Key* const> keys);

}  // namespace streamfile::detail
