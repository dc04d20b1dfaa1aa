#include "engine/replica/moments.hpp"

#include "format/errors/try.hpp"
#include "format/text/time_text.hpp"

#include <algorithm>
#include <set>

namespace streamfile::detail {
namespace {

Result<TopLevel> read_history_of_one_file(ReplicaPlace& place) {
    TopLevel top = SF_TRY(read_top_level(place));
    if (top.generations.empty()) {
        return fail(ErrorCode::not_found, "there is no replica or backup at {}", place.name());
    }
    for (const GenerationName& generation : top.generations) {
        if (generation.origin == top.generations.front().origin) continue;
        return fail(ErrorCode::conflict,
                    "{} holds the histories of two files, in {} and in {}; move one of them away",
                    place.name(), name_text(top.generations.front()), name_text(generation));
    }
    return top;
}

std::string describe_head(const ReplicaPlace& place, const TopLevel& top) {
    return fmt::format("{}/{} is {}, so the loss of the newest pieces would go unnoticed",
                       place.name(), head_name, top.is_head_damaged ? "damaged" : "missing");
}

/// A piece that has a commit at or before the wanted time.
struct PieceCandidate {
    std::shared_ptr<const Generation> generation;
    const Generation::Piece* piece = nullptr;
    /// The later of the two times in its name that are not after the wanted one.
    Timestamp time = Timestamp::min();
    /// Whether it is known that the next commit came after the wanted time.
    bool is_exact = false;

    explicit operator bool() const { return piece != nullptr; }
    [[nodiscard]] const FileId& timeline() const { return generation->name().timeline; }
    [[nodiscard]] Offset end() const { return piece->name.extent.end; }
    [[nodiscard]] bool shares_file_with(const PieceCandidate& other) const {
        return generation->name().is_of(other.timeline(), other.generation->name().salt);
    }
    [[nodiscard]] std::string describe_fault(ReplicaPlace& place) const {
        return generation->describe(place, *piece->fault);
    }
};

/// Looks at generations, from the newest to the oldest, for the piece to restore.
class MomentSearch {
public:
    MomentSearch(ReplicaPlace& place, const TopLevel& top, std::optional<Timestamp> at)
        : place_(place), top_(top), at_(at) {}

    /// Times may be in any order, so a search for one needs every generation.
    [[nodiscard]] bool needs(const GenerationName& name) const {
        const bool precedes_best = best_ && best_.generation->name() == last_added_ &&
                                   name.is_of(last_added_.timeline, last_added_.salt);
        return at_ || precedes_best || is_of_head(name) ||
               !sound_timelines_.contains(name.timeline);
    }

    void add(const std::shared_ptr<const Generation>& generation) {
        last_added_ = generation->name();
        const Timestamp wanted = at_.value_or(Timestamp::max());
        const Generation::Piece* next = nullptr;
        const Generation::Piece* orphan = nullptr;
        Timestamp after_orphan{};
        for (auto piece = generation->pieces().rbegin(); piece != generation->pieces().rend();
             ++piece) {
            const PieceName& name = piece->name;
            if (name.has_moments()) {
                if (name.last < wanted) note_unknown(generation, orphan, after_orphan);
                if (name.first <= wanted) {
                    const bool is_followed = at_ && next != nullptr && orphan == nullptr &&
                                             next->name.moments == Moments::all &&
                                             next->name.first > wanted;
                    consider({generation, &*piece, name.last <= wanted ? name.last : name.first,
                              wanted <= name.last || is_followed});
                } else {
                    next_time_ = std::min(next_time_, name.first);
                }
                next = &*piece;
                orphan = nullptr;
            }
            if (piece->is_orphan && next != nullptr) {
                orphan = &*piece;
                after_orphan = next->name.first;
            }
        }
        note_unknown(generation, orphan, after_orphan);
    }

    Result<RestorePoint> finish() {
        const bool is_unknown = unknown_ && !best_.is_exact && unknown_.time <= next_time_;
        if (!best_ && !is_unknown) return nothing_found();
        const PieceCandidate& wanted = is_unknown ? unknown_ : best_;
        RestorePoint point{sound_.generation, sound_.piece};
        if (wanted.piece->fault != nullptr) {
            const std::string fault = wanted.describe_fault(place_);
            if (!sound_)
                return fail(ErrorCode::damaged, "{}; no earlier moment can be restored", fault);
            if (is_unknown || !can_stand_in()) {
                return fail(ErrorCode::damaged,
                            "{}; the last moment that can still be restored is {}", fault,
                            timestamp_text(sound_.time));
            }
            // In format 1, the commits of several pieces may have the same time.
            const bool is_short = sound_.time == best_.time && sound_.end() < best_.end() &&
                                  sound_.shares_file_with(best_);
            point.remarks.damage.push_back(fault + (is_short
                                                        ? "; some commits of that time are left out"
                                                        : "; other pieces have taken its place"));
        }
        add_remarks(point.remarks);
        return point;
    }

private:
    [[nodiscard]] bool is_of_head(const GenerationName& name) const {
        return top_.head && top_.head->generation == name;
    }

    /// Whether `earlier`, which was shipped before `later` or beside it, has the better commit.
    [[nodiscard]] bool beats(const PieceCandidate& earlier, const PieceCandidate& later) const {
        if (!later) return true;
        const bool shares_file = earlier.shares_file_with(later);
        if (!at_ && earlier.timeline() == later.timeline()) {
            // Order decides, and not a clock. But a second replicator may have started the later
            // generation and then ended, while the first has gone on.
            return shares_file && earlier.end() > later.end() &&
                   (is_of_head(earlier.generation->name()) || earlier.time > later.time);
        }
        // Of two pieces that hold the same commit, the longer may also hold later ones.
        const PieceName& one = earlier.piece->name;
        const PieceName& other = later.piece->name;
        const bool overlaps = shares_file && one.first <= other.last && other.first <= one.last &&
                              one.extent.begin < other.extent.end &&
                              other.extent.begin < one.extent.end;
        return overlaps ? earlier.end() > later.end() : earlier.time > later.time;
    }

    void consider(const PieceCandidate& candidate) {
        if (beats(candidate, best_)) best_ = candidate;
        if (!latest_timeline_) latest_timeline_ = candidate.timeline();
        if (candidate.piece->fault != nullptr) return;
        if (beats(candidate, sound_)) sound_ = candidate;
        sound_timelines_.insert(candidate.timeline());
    }

    /// A missing piece leaves no times behind. It may have had any moment up to `until`.
    void note_unknown(const std::shared_ptr<const Generation>& generation,
                      const Generation::Piece* orphan, Timestamp until) {
        if (at_ && orphan != nullptr && until > *at_ && (!unknown_ || until < unknown_.time)) {
            unknown_ = {generation, orphan, until};
        }
    }

    /// Whether the best sound piece gives all that the best piece would.
    [[nodiscard]] bool can_stand_in() const {
        return (sound_.is_exact && sound_.timeline() == best_.timeline()) ||
               (sound_.shares_file_with(best_) && sound_.end() == best_.end() &&
                sound_.piece->name.chain == best_.piece->name.chain);
    }

    void add_remarks(Restored& remarks) const {
        if (!top_.head) {
            (top_.is_head_damaged ? remarks.damage : remarks.warnings)
                .push_back(describe_head(place_, top_));
        }
        if (!sound_.is_exact && !best_.is_exact && next_time_ != Timestamp::max()) {
            remarks.warnings.push_back(fmt::format("{} cannot restore any commit between {} and {}",
                                                   place_.name(), timestamp_text(sound_.time),
                                                   timestamp_text(next_time_)));
        }
        if (sound_.timeline() != latest_timeline_) {
            remarks.warnings.push_back(fmt::format(
                "timeline {} is restored, because its commit is later than that of "
                "timeline {}, whose snapshot is newer",
                id_text(sound_.timeline()), id_text(latest_timeline_.value_or(FileId{}))));
        }
    }

    [[nodiscard]] tl::unexpected<Error> nothing_found() const {
        if (!at_ || next_time_ == Timestamp::max()) {
            return fail(ErrorCode::not_found, "{} has no complete snapshot yet", place_.name());
        }
        return fail(ErrorCode::not_found, "{} does not go back to {}; its earliest moment is {}",
                    place_.name(), timestamp_text(*at_), timestamp_text(next_time_));
    }

    ReplicaPlace& place_;
    const TopLevel& top_;
    std::optional<Timestamp> at_;
    GenerationName last_added_;
    PieceCandidate best_;
    /// The best of the pieces that are sound.
    PieceCandidate sound_;
    /// An orphan whose parent may have been better than `best_`. Its time is a bound on those that
    /// the parent had.
    PieceCandidate unknown_;
    /// The first moment after the wanted time.
    Timestamp next_time_ = Timestamp::max();
    std::optional<FileId> latest_timeline_;
    std::set<FileId> sound_timelines_;
};

/// Adds the moments of a piece. `follows` says that no commit lies between the last span and them.
void add_span(std::vector<Restorable::Span>& spans, Restorable::Span added, bool follows) {
    if (!spans.empty() && spans.back().timeline == added.timeline &&
        added.first >= spans.back().first && (follows || added.first <= spans.back().last)) {
        spans.back().last = std::max(spans.back().last, added.last);
    } else {
        spans.push_back(std::move(added));
    }
}

}  // namespace

Result<RestorePoint> choose_restore_point(ReplicaPlace& place, std::optional<Timestamp> at,
                                          std::span<const BadPiece> known_bad) {
    const TopLevel top = SF_TRY(read_history_of_one_file(place));
    MomentSearch search{place, top, at};
    for (auto name = top.generations.rbegin(); name != top.generations.rend(); ++name) {
        if (!search.needs(*name)) continue;
        search.add(std::make_shared<const Generation>(
            SF_TRY(Generation::read(place, *name, top.head, known_bad))));
    }
    return search.finish();
}

Result<Restorable> list_moments(ReplicaPlace& place) {
    const TopLevel top = SF_TRY(read_history_of_one_file(place));
    Restorable found;
    if (top.is_head_damaged) found.damage.push_back(describe_head(place, top));
    for (const GenerationName& name : top.generations) {
        const Generation listed = SF_TRY(Generation::read(place, name, top.head));
        const Generation::Piece* last = nullptr;
        for (const Generation::Piece& piece : listed.pieces()) {
            if (piece.fault == nullptr && piece.name.has_moments()) last = &piece;
            if (piece.is_orphan || piece.state != PieceState::listed) {
                found.damage.push_back(listed.describe(place, piece));
            }
        }
        if (last == nullptr) continue;
        for (const Generation::Piece* piece : chain_to(*last)) {
            if (!piece->name.has_moments()) continue;
            add_span(found.spans, {id_text(name.timeline), piece->name.first, piece->name.last},
                     piece->name.moments == Moments::all);
        }
    }
    return found;
}

}  // namespace streamfile::detail
