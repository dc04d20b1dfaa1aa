#pragma once

#include "engine/commit/commit.hpp"
#include "engine/log/log.hpp"

#include <mutex>
#include <set>

// The limits of a file that a commit can exceed by itself, so that waiting is of no use. All fail
// with `limit_exceeded`.
namespace streamfile::detail {

/// No less than what the commit adds to the stored size of its keys. Quick to work out.
std::uint64_t most_stored_bytes(const CommitView& commit);

/// Fails if the commit alone would reach a `Retention::max_bytes`, which would then free it at
/// once, and all before it.
Result<void> check_stored_size(const Log& log, const CommitView& commit, Compression compression);

tl::unexpected<Error> too_many_keys(const Log& log, std::string_view key);

/// Counts the new keys of commits that are checked some time before they are made. Thread-safe.
class KeyReservations {
public:
    /// Reserves a place in the file for each new key of the commit, or for none.
    Result<void> reserve(const Log& log, const CommitView& commit);

private:
    std::mutex mutex_;
    std::set<std::string, std::less<>> reserved_;
    /// How many keys the file had when those among them were last taken out of `reserved_`.
    std::size_t stored_at_last_look_ = 0;
};

}  // namespace streamfile::detail
