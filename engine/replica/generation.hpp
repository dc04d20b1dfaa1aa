#pragma once

#include "engine/replica/place.hpp"
#include "format/replica/names.hpp"

#include <deque>
#include <vector>

namespace streamfile::detail {

/// What lies at the top of a replica.
struct TopLevel {
    /// Oldest first. That of the head is among them, even if its folder is gone.
    std::vector<GenerationName> generations;
    std::optional<Head> head;
    /// Whether there is a file in the place of the head, which cannot be understood.
    bool is_head_damaged = false;
};

Result<TopLevel> read_top_level(ReplicaPlace& place);

enum class PieceState : std::uint8_t {
    /// Nothing is known to be wrong with it.
    listed,
    /// Its size is not the one in its name.
    cut,
    missing,
    /// Its bytes are not those that were written.
    changed,
    unreadable,
};

/// What a restore has found out about a piece by reading it.
struct BadPiece {
    GenerationName generation;
    PieceName name;
    PieceState state = PieceState::listed;
};

/// The pieces of one generation, as a listing shows them. Each links to the one before it, its
/// parent. So they make a chain, which forks where two replicators have gone on from one piece.
class Generation {
public:
    struct Piece {
        PieceName name;
        /// Null for the first piece, and for an orphan.
        const Piece* parent = nullptr;
        /// The earliest piece, from the first up to this one, that is an orphan or is not `listed`.
        /// If there is none, this piece is sound.
        const Piece* fault = nullptr;
        PieceState state = PieceState::listed;
        /// Whether its parent is missing.
        bool is_orphan = false;
        bool has_child = false;
    };

    /// `head` is the replica's head, which must have been read before this call.
    static Result<Generation> read(ReplicaPlace& place, const GenerationName& name,
                                   const std::optional<Head>& head,
                                   std::span<const BadPiece> known_bad = {});
    // Moving a deque leaves its elements in place.
    // NOLINTNEXTLINE(performance-noexcept-move-constructor): it allocates.
    Generation(Generation&&) = default;

    [[nodiscard]] const GenerationName& name() const { return name_; }
    /// In the order of their ends. Uploads that are not finished are left out.
    [[nodiscard]] const std::deque<Piece>& pieces() const { return pieces_; }
    /// These return null until the snapshot is complete.
    [[nodiscard]] const Piece* first_with_moments() const;
    [[nodiscard]] const Piece* last_with_moments() const;

    /// Returns a sentence that names the piece which is wrong, given a `Piece::fault`.
    [[nodiscard]] std::string describe(ReplicaPlace& place, const Piece& fault) const;

private:
    explicit Generation(const GenerationName& name) : name_(name) {}
    /// Sorts the pieces, and sets what they say of each other.
    void link();
    void drop_unfinished(const std::optional<Head>& head);

    GenerationName name_;
    std::deque<Piece> pieces_;
};

/// Returns the pieces from the first up to `last`.
std::vector<const Generation::Piece*> chain_to(const Generation::Piece& last);

}  // namespace streamfile::detail
