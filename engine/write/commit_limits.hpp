#pragma once

#include "engine/batch/commit.hpp"
#include "engine/log/log.hpp"
#include "engine/threads/mutex.hpp"

#include <set>

// The limits of a file that a commit can exceed by itself, so that waiting is of no use. All fail
// with `limit_exceeded`.
namespace streamfile::detail {

/// Returns a cheap upper bound on what the commit adds to the stored size of its keys.
std::uint64_t most_stored_bytes(const CommitView& commit);

/// Fails if the commit alone would reach a `Retention::max_bytes`. Retention would otherwise free
/// it at once, along with all older records.
Result<void> check_stored_size(const Log& log, const CommitView& commit, Compression compression);

tl::unexpected<Error> too_many_keys(const Log& log, std::string_view key);

/// Counts the new keys of commits that are checked some time before they are made. Thread-safe.
class KeyReservations {
public:
    /// Reserves a place in the file for each new key of the commit, or for none.
    Result<void> reserve(const Log& log, const CommitView& commit);

private:
    Mutex mutex_;
    std::set<std::string, std::less<>> reserved_ SF_GUARDED_BY(mutex_);
    /// The file's number of keys when `reserved_` was last cleared of keys that are now stored.
    std::size_t stored_at_last_look_ SF_GUARDED_BY(mutex_) = 0;
};

}  // namespace streamfile::detail
