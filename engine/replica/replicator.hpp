#pragma once

#include "engine/log/live_log.hpp"
#include "engine/replica/pruner.hpp"
#include "engine/replica/shipper.hpp"

namespace streamfile::detail {

/// Keeps a replica in step with a file. It decides which generation gets the frames, and when a
/// snapshot or pruning is due. It never waits: its caller runs it in rounds.
class Replicator {
public:
    /// `live` must be read-only, and used by nothing else. `after_piece` is called after each piece
    /// that is shipped or deleted, and an error from it ends the round.
    Replicator(LiveLog& live, ReplicaPlace& place, std::optional<std::chrono::milliseconds> keep,
               CheckGoOn after_piece)
        : live_(live), place_(place), keep_(keep), after_piece_(std::move(after_piece)) {}

    /// Catches up with the file, and makes its end the goal. A failure is one of the file.
    Result<void> look();
    /// Ships all commits up to the goal, and perhaps further. Then, if `chores_until` is given, it
    /// works on a snapshot or on pruning: for one step, and on until that time.
    Result<void> ship(std::optional<Instant> chores_until);

    /// Whether the replica can restore the goal.
    [[nodiscard]] bool has_reached_goal() const { return has_reached_goal_; }
    /// Whether the file has changed since the goal was set.
    Result<bool> has_news();
    /// When `ship` next has a chore to do, even if the file does not change.
    [[nodiscard]] Instant chore_due() const;
    /// Fills in all but `behind` and `failure`.
    [[nodiscard]] ReplicaStatus status() const;

private:
    Result<void> ship_commits();
    /// Lists the place, and goes on with the generations that it finds there or starts new ones.
    Result<void> survey();
    /// Returns a shipper that goes on with the generation, if the file does.
    Result<std::optional<Shipper>> adopt(const Generation& generation);
    [[nodiscard]] Shipper start_generation(const GenerationName& name) const;
    Result<bool> is_snapshot_due();
    /// Returns false if the shipper has nothing to ship.
    Result<bool> ship_piece(Shipper& shipper);
    Result<void> write_head();
    /// Returns false if there is no chore to do now.
    Result<bool> do_chore();
    Result<bool> advance_snapshot();
    [[nodiscard]] std::chrono::milliseconds survey_period() const;
    void warn(std::string_view text) const;

    LiveLog& live_;
    ReplicaPlace& place_;
    std::optional<std::chrono::milliseconds> keep_;
    CheckGoOn after_piece_;

    std::shared_ptr<Log> log_;
    Goal goal_;
    bool has_reached_goal_ = false;
    /// The generation that gets new commits.
    std::optional<Shipper> current_;
    /// A generation that is to take its place, once its snapshot is complete.
    std::optional<Shipper> next_;
    /// Set once a snapshot of this physical file has met damage, which another would meet too.
    bool has_met_damage_ = false;
    /// The head that the place has.
    std::optional<Head> head_;
    Pruner pruner_{place_};

    Instant survey_due_{};
    Instant prune_due_{};
    Instant gap_warning_due_{};
    std::uint64_t shipped_bytes_ = 0;
};

}  // namespace streamfile::detail
