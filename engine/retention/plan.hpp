#pragma once

#include "engine/catalog/policies.hpp"
#include "engine/log/live_log.hpp"
#include "engine/write/appender.hpp"

// Deciding what retention frees. That reads the index, so it is done without the write lock, and
// what it rests on is checked again under the lock.
namespace streamfile::detail {

/// A rise of one key's floor.
struct Cut {
    std::string key;
    Rule rule;
    Sequence from = 1;
    Sequence to = 1;
    /// What lies before here goes because it was settled.
    Sequence settled_to = 0;
    Holdings freed;
    /// From the frame of the first block that is freed up to that of the first that is not.
    Extent frames;
};

struct CutPlan {
    std::vector<Cut> cuts;
    std::uint64_t rewinds = 0;
    /// When the next record is old enough to be worth another look, if any will be.
    std::optional<Timestamp> next_expiry;
};

/// So many records, and what they take.
struct Amount {
    std::uint64_t records = 0;
    std::uint64_t stored_bytes = 0;

    /// Adds what the plan frees.
    void add(const CutPlan& plan);
};

/// What the policies would free now, after `change` if there is one. Writes nothing.
Result<Amount> preview_retention(const LiveLog& live, const std::optional<PolicyChange>& change);

/// Why a plan is made. The newest frame is freed for a limit on size only when it must make way.
enum class Occasion : std::uint8_t { routine, commit_waits };

/// For the holder of the claim to upkeep, so that no floor or policy changes meanwhile.
Result<CutPlan> make_plan(Log& log, Occasion occasion = Occasion::routine);

/// Raises the floors, and takes out of the plan the cuts that are no longer allowed.
Result<void> carry_out(CutPlan& plan, Appender& appender);

}  // namespace streamfile::detail
