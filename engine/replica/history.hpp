#pragma once

#include <streamfile/replication.hpp>

#include "engine/replica/generation.hpp"

#include <map>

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

/// Finds the pieces that hold a moment. It lists each generation when it first needs it.
class History {
public:
    /// The piece with which a restore ends.
    struct Choice {
        Generation* generation = nullptr;
        const Generation::Piece* piece = nullptr;
        /// The piece that stands in the way, if any. `piece` may then be null.
        const Generation::Piece* fault = nullptr;
    };

    /// Fails unless the place holds the history of one file.
    static Result<History> read(ReplicaPlace& place);

    /// Chooses the piece with the last commit at or before `time`. Fails if there is none.
    Result<Choice> choose(Timestamp time);
    /// Returns the error for a choice that has a fault. It says what can be restored instead.
    tl::unexpected<Error> explain(const Choice& choice, Timestamp time);
    /// Returns a sentence for each reason why `time` may have had later commits than the choice.
    Result<std::vector<std::string>> warnings(const Choice& choice, Timestamp time);
    Result<Restorable> spans();

private:
    History(ReplicaPlace& place, TopLevel top) : place_(place), top_(std::move(top)) {}
    Result<Generation*> generation(const GenerationName& name);
    /// Does `choose`, but returns an empty choice if there is none.
    Result<Choice> find(Timestamp time);
    Result<std::optional<Timestamp>> last_sound_moment(Timestamp time);
    /// Returns the first moment that was shipped after `choice`, which may be empty.
    Result<const PieceName*> next_with_moments(const Choice& choice);
    [[nodiscard]] std::string describe_head() const;

    ReplicaPlace& place_;
    TopLevel top_;
    std::map<GenerationName, Generation> listed_;
};

}  // namespace streamfile::detail
