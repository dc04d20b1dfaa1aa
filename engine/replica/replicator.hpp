#pragma once

#include <streamfile/replication.hpp>

#include "engine/log/live_log.hpp"
#include "engine/replica/pruner.hpp"
#include "engine/replica/shipper.hpp"

namespace streamfile::detail {

/// Keeps a replica in step with a file. It decides which generation gets the frames, and when a
/// snapshot or pruning is due. It never waits: its caller runs it in rounds.
class Replicator {
public:
    /// `live` must be read-only, and used by nothing else.
    Replicator(LiveLog& live, ReplicaPlace& place, std::optional<std::chrono::milliseconds> keep)
        : live_(live), place_(place), keep_(keep) {}

    /// Catches up with the file, and makes its end the goal. A failure is one of the file.
    Result<void> look();
    /// Ships the next piece on the way to the goal. Returns false if there is none, or if a
    /// compaction has made a new `look` necessary.
    Result<bool> ship_next();
    /// Once the goal is reached, this ships a piece of a new snapshot, or prunes a little. Returns
    /// false if no such chore can be done now. A failure puts off only the chores.
    Result<bool> do_chore();

    /// Whether the replica can restore the goal.
    [[nodiscard]] bool has_reached_goal() const { return has_reached_goal_; }
    /// Whether the file has changed since the goal was set.
    Result<bool> has_news();
    /// When there is next a chore to do, even if the file does not change.
    [[nodiscard]] Instant chore_due() const;
    /// Fills in all but `behind` and `failure`.
    [[nodiscard]] ReplicaStatus status() const;

private:
    /// Returns the result of a step, unless a compaction is why it has failed.
    Result<bool> despite_compaction(Result<bool> (Replicator::*step)());
    Result<bool> ship_commits();
    Result<bool> is_survey_due();
    /// Lists the place, and goes on with the generations that it finds there or starts new ones.
    Result<void> survey();
    /// Returns a shipper that goes on with the generation, if the file does.
    Result<std::optional<Shipper>> adopt(const Generation& generation);
    [[nodiscard]] Shipper start_generation(const GenerationName& name) const;
    Result<bool> is_snapshot_due();
    /// Returns false if the shipper has nothing to ship.
    Result<bool> ship_piece(Shipper& shipper);
    Result<void> write_head();
    Result<bool> take_chore_step();
    Result<bool> advance_snapshot();
    void warn(std::string_view text) const;

    LiveLog& live_;
    ReplicaPlace& place_;
    std::optional<std::chrono::milliseconds> keep_;

    std::shared_ptr<Log> log_;
    /// Leads to the file for its permissions, even if it is renamed.
    Descriptor anchor_;
    std::filesystem::path original_;
    Goal goal_;
    bool has_reached_goal_ = false;
    /// Whether a piece has been tried since the goal was set.
    bool has_set_out_ = false;
    /// The generation that gets new commits.
    std::optional<Shipper> current_;
    /// A generation that is to take its place, once its snapshot is complete.
    std::optional<Shipper> next_;
    /// Set once a snapshot of this physical file has met damage, which another would meet too.
    bool has_met_damage_ = false;
    /// The head that the place has, unless that names a piece which cannot be restored.
    std::optional<Head> head_;
    Pruner pruner_{place_};

    /// The newest generation of this timeline that the last survey has seen or started.
    GenerationName newest_known_;
    Instant survey_due_{};
    /// When to see whether a second replicator has started a generation.
    Instant glance_due_{};
    Instant prune_due_{};
    Instant chores_not_before_{};
    Instant gap_warning_due_{};
    std::uint64_t shipped_bytes_ = 0;
};

}  // namespace streamfile::detail
