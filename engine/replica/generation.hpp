#pragma once

#include "engine/replica/place.hpp"
#include "format/replica/names.hpp"

#include <deque>
#include <vector>

namespace streamfile::detail {

/// The pieces of one generation, as a listing shows them. Each links to the one before it, its
/// parent. So they make a chain, which forks where two replicators have gone on from one piece.
class Generation {
public:
    enum class State : std::uint8_t {
        listed,
        /// Its size is not the one in its name.
        cut,
        /// Only the head tells of it.
        missing,
        /// A restore has read it, and found that it is not what was written.
        changed,
    };

    struct Piece {
        PieceName name;
        /// Null for the first piece, and for one whose parent is missing.
        const Piece* parent = nullptr;
        /// The earliest piece, from the first up to this one, that is not `listed` or whose parent
        /// is missing. If that is null, this piece can be restored.
        const Piece* fault = nullptr;
        State state = State::listed;
    };

    /// `head` is the replica's head, if it could be read.
    static Result<Generation> read(ReplicaPlace& place, const GenerationName& name,
                                   const std::optional<Head>& head);
    // Moving a deque leaves its elements in place.
    // NOLINTNEXTLINE(performance-noexcept-move-constructor): it allocates.
    Generation(Generation&&) = default;

    [[nodiscard]] const GenerationName& name() const { return name_; }
    /// In the order of their ends. Uploads that were never finished are left out.
    [[nodiscard]] const std::deque<Piece>& pieces() const { return pieces_; }
    /// Returns the first piece that has moments, or null.
    [[nodiscard]] const Piece* first_with_moments() const;
    /// Returns the last piece that has a moment at or before `time`, or null.
    [[nodiscard]] const Piece* last_with_moments(Timestamp time = Timestamp::max()) const;
    /// Returns a piece whose parent is missing, if that parent may have held the moments that
    /// follow those of `piece`. Null stands for the start of the generation.
    [[nodiscard]] const Piece* orphan_after(const Piece* piece) const;

    /// Notes what a restore has found out about a piece.
    void mark(const Piece& piece, State state);
    /// Returns a sentence that names the piece which is wrong, given a `Piece::fault`.
    [[nodiscard]] std::string describe(ReplicaPlace& place, const Piece& fault) const;

private:
    explicit Generation(const GenerationName& name) : name_(name) {}
    [[nodiscard]] bool is_first(const PieceName& piece) const;
    /// Sorts the pieces, and sets their parents and faults.
    void link();
    void drop_unfinished(const std::optional<Head>& head);

    GenerationName name_;
    std::deque<Piece> pieces_;
};

/// Returns the pieces from the first up to `last`.
std::vector<const Generation::Piece*> chain_to(const Generation::Piece& last);

}  // namespace streamfile::detail
