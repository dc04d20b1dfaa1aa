#pragma once

#include <streamfile/replication.hpp>

#include "engine/replica/generation.hpp"

// Says which moments a replica has, and which piece holds the one that is wanted. Both functions
// fail unless the place holds the history of one file. They keep few generations in memory.
namespace streamfile::detail {

/// The piece with which a restore ends.
struct RestorePoint {
    std::shared_ptr<const Generation> generation;
    const Generation::Piece* piece = nullptr;
    /// What to tell the user. Its `moment` is not set.
    Restored remarks = {};
};

/// Chooses the piece with the newest commit, or with the last one at or before `at`. If that piece
/// is not sound, and no other has the same commit, the error names a moment that can be restored.
Result<RestorePoint> choose_restore_point(ReplicaPlace& place, std::optional<Timestamp> at,
                                          std::span<const BadPiece> known_bad);

Result<Restorable> list_moments(ReplicaPlace& place);

}  // namespace streamfile::detail
