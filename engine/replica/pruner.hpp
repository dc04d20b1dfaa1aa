#pragma once

#include "engine/replica/generation.hpp"

namespace streamfile::detail {

/// Deletes the generations that no moment from some time on needs. It works in short steps, so that
/// new commits are shipped in between.
class Pruner {
public:
    explicit Pruner(ReplicaPlace& place) : place_(place) {}

    /// Chooses what to delete. Generations from `own` on are kept. So is one that a second
    /// replicator may still add to, until its successor has started before `handed_over`. Returns
    /// whether a later plan may find more to delete, even if no generation is added.
    Result<bool> plan(Timestamp oldest_kept, Timestamp handed_over, const GenerationName& own);
    [[nodiscard]] bool has_work() const { return !doomed_.empty(); }
    /// Deletes some pieces. After a failure, a new plan is needed.
    Result<void> step();

private:
    Result<void> remove_some();

    ReplicaPlace& place_;
    /// Newest first, so that the oldest is deleted first.
    std::vector<GenerationName> doomed_;
    /// No restore needs a commit of theirs from this time or before.
    Timestamp needless_until_{};
    /// What is left of the last of `doomed_`, in the order of the file.
    std::deque<PieceName> pieces_;
};

}  // namespace streamfile::detail
