#pragma once

#include "engine/batch/commit.hpp"
#include "engine/log/log.hpp"
#include "engine/threads/mutex.hpp"

#include <set>

// Checks two limits that waiting for retention cannot help with: that a commit does not reach a
// `max_bytes` by itself, and that a file does not get too many keys. Both checks fail with
// `limit_exceeded`.
namespace streamfile::detail {

/// Returns a cheap upper bound on what the commit adds to the stored size of its keys.
std::uint64_t most_stored_bytes(const CommitView& commit);

/// A quick test, for each publish of a handler. If it returns false, `check_stored_size` and
/// `KeyReservations::reserve` would pass.
bool may_reach_limits(const Log& log, const CommitView& commit);

/// Fails if the commit alone would reach a `Retention::max_bytes`. If that commit were accepted,
/// retention would free it at once, along with all older records.
Result<void> check_stored_size(Log& log, const CommitView& commit, Compression compression);

/// The most keys that the file may have in use.
std::uint64_t key_limit(const Log& log);
tl::unexpected<Error> too_many_keys(const Log& log, std::string_view key);

/// Enforces the limit on keys for a subscription's commits, which are checked some time before they
/// are appended. In between, their new keys are not in the catalog, so this class counts them.
/// Thread-safe.
class KeyReservations {
public:
    /// Counts the commit's new keys towards the limit. If they do not all fit, it fails and counts
    /// none of them.
    Result<void> reserve(Log& log, const CommitView& commit);

private:
    Mutex mutex_;
    std::set<std::string, std::less<>> reserved_ SF_GUARDED_BY(mutex_);
    /// How many keys the catalog had at the last cleanup of `reserved_`. When that number changes,
    /// `reserve` cleans up again: it drops the reserved keys that are now in the catalog.
    std::uint64_t stored_at_last_look_ SF_GUARDED_BY(mutex_) = 0;
};

}  // namespace streamfile::detail
