#pragma once

#include "engine/log/catalog_scan.hpp"
#include "engine/log/live_log.hpp"
#include "engine/retention/floor_raise.hpp"

// Decides what retention frees. Planning reads the index, so it is done without the write lock. The
// floors, pins and policies that a plan relies on are checked again under the lock.
//
// A plan is one step, which frees records of a bounded number of keys. How far the steps have come
// is stored in the file, so any handle can take the next.
namespace streamfile::detail {

struct RetentionPlan {
    std::vector<FloorRaise> raises;
    /// Where the steps stand after this one, if that is worth storing.
    std::optional<RetentionProgress> progress;
    /// The entries in `Space::revisit` that the plan has dealt with.
    std::vector<OwnedEntry> revisited;
    /// The parts of the file in which the plan frees blocks. Each starts at a frame.
    std::vector<Extent> regions;
    /// Whether another step should follow at once.
    bool has_more = false;
    /// Set by `write_floors` if the plan was out of date, so that nothing of it was written.
    bool is_dropped = false;
    /// When to plan again because of a `max_age`. Empty if no record is waiting to expire.
    std::optional<Timestamp> next_expiry;

    /// What the plan was made from. If any of these has changed, `write_floors` drops the plan.
    std::uint64_t salt = 0;
    std::uint64_t rewinds = 0;
    Offset last_retention_change{};
};

/// Why a plan is made.
struct Occasion {
    /// Whether a commit is waiting for room. When pinned records keep the keys at their
    /// `max_bytes`, only then may the records of the newest frame be freed.
    bool commit_waits = false;
    /// The time at which a user asked for all that can be freed, if one did. Otherwise records may
    /// be freed a little after they have expired, where that saves work.
    std::optional<Timestamp> requested = {};
    /// Whether to plan for all keys in one step, however many there are.
    bool is_one_step = false;
    /// The steps stop going through the oldest frames once they have passed this offset. Without
    /// it, writers that keep the file at its limit could keep them from ever ending.
    Offset until{max_number};
    /// Whether a plan that is dropped is made again under the write lock, where no other change can
    /// overtake it.
    bool insists = false;
};

/// Works out the next step of what the policies free now.
Result<RetentionPlan> make_plan(Log& log, const Occasion& occasion = {});

/// Returns what the policies would free now, with `change` applied if there is one. It writes
/// nothing.
Result<Amount> preview_retention(const LiveLog& live, const std::optional<PolicyChange>& change);

/// Removes from the plan what is no longer allowed, and writes the rest. The caller must hold the
/// write lock.
Result<void> write_floors(RetentionPlan& plan, Appender& appender);

}  // namespace streamfile::detail
