#pragma once

#include "engine/catalog/policies.hpp"
#include "engine/log/live_log.hpp"
#include "engine/write/appender.hpp"

// Decides what retention frees. Planning reads the index, so it is done without the write lock. The
// floors, pins and policies that a plan relies on are checked again under the lock.
namespace streamfile::detail {

/// A planned rise of one key's floor, from the sequence `from` to the sequence `to`.
struct FloorRaise {
    std::string key;
    Rule rule;
    Sequence from = 1;
    Sequence to = 1;
    /// Records before this sequence are freed under `Retention::consumed`, because every
    /// subscription has settled them. Any from here up to `to` are freed for their size or age.
    Sequence settled_to = 0;
    Holdings freed;
    /// The part of the file to sweep: from the frame of the first freed block up to the frame of
    /// the first kept one.
    Extent frames;
};

struct RetentionPlan {
    std::vector<FloorRaise> raises;
    /// The value of `Log::rewinds` when the plan was made. If the log is rewound after that,
    /// `write_floors` drops the whole plan.
    std::uint64_t rewinds = 0;
    /// When to plan again because of a `max_age`. Empty if no record is waiting to expire.
    std::optional<Timestamp> next_expiry;
};

/// A number of records, and their stored size.
struct Amount {
    std::uint64_t records = 0;
    std::uint64_t stored_bytes = 0;

    /// Adds what the plan frees.
    void add(const RetentionPlan& plan);
};

/// Returns what the policies would free now, with `change` applied if there is one. It writes
/// nothing.
Result<Amount> preview_retention(const LiveLog& live, const std::optional<PolicyChange>& change);

/// Why a plan is made: for a routine pass, or for a commit that is waiting for room. When pinned
/// records keep the keys at their `max_bytes`, a routine pass spares the records of the newest
/// frame, but a plan for a waiting commit may free them. See `Planner::free_oldest`.
enum class Occasion : std::uint8_t { routine, commit_waits };

/// Works out what the policies free now. No floor or policy may change meanwhile, so the caller
/// must hold `Claim::retention`, or pass a log from `LiveLog::snapshot`.
Result<RetentionPlan> make_plan(Log& log, Occasion occasion = Occasion::routine);

/// Removes from the plan the raises that are no longer allowed, and writes the new floors of the
/// rest. The caller must hold the write lock.
Result<void> write_floors(RetentionPlan& plan, Appender& appender);

}  // namespace streamfile::detail
