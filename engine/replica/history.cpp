#include "engine/replica/history.hpp"

#include "format/errors/try.hpp"
#include "format/text/time_text.hpp"

#include <algorithm>

namespace streamfile::detail {
namespace {

/// Whether `early`, which is of an earlier generation than `late`, has the later commit by `time`.
/// That happens if two replicators have run at once.
bool has_overtaken(const History::Choice& early, const History::Choice& late, Timestamp time) {
    const GenerationName& one = early.generation->name();
    const GenerationName& other = late.generation->name();
    const PieceName& piece = early.piece->name;
    if (one.timeline != other.timeline) {
        return std::min(piece.last, time) > std::min(late.piece->name.last, time);
    }
    return one.salt == other.salt && piece.extent.end > late.piece->name.extent.end;
}

/// Adds the moments of a piece. `follows` says that no commit lies between the last span and them.
void add_span(std::vector<Restorable::Span>& spans, Restorable::Span added, bool follows) {
    if (!spans.empty() && spans.back().timeline == added.timeline &&
        (follows || (added.first >= spans.back().first && added.first <= spans.back().last))) {
        spans.back().last = follows ? added.last : std::max(spans.back().last, added.last);
    } else {
        spans.push_back(std::move(added));
    }
}

}  // namespace

Result<TopLevel> read_top_level(ReplicaPlace& place) {
    TopLevel top;
    bool has_head = false;
    SF_TRY(place.list("", [&](std::string_view name, std::optional<std::uint64_t> size_bytes) {
        has_head |= size_bytes && name == head_name;
        const auto generation = size_bytes ? std::nullopt : parse_generation_name(name);
        if (generation) top.generations.push_back(*generation);
    }));
    if (has_head) top.head = decode_head(SF_TRY(place.read(head_name, max_head_bytes)));
    top.is_head_damaged = has_head && !top.head;
    if (top.head && std::ranges::count(top.generations, top.head->generation) == 0) {
        top.generations.push_back(top.head->generation);
    }
    std::ranges::sort(top.generations);
    return top;
}

Result<History> History::read(ReplicaPlace& place) {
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
    return History{place, std::move(top)};
}

Result<Generation*> History::generation(const GenerationName& name) {
    auto found = listed_.find(name);
    if (found == listed_.end()) {
        found = listed_.emplace(name, SF_TRY(Generation::read(place_, name, top_.head))).first;
    }
    return &found->second;
}

Result<History::Choice> History::find(Timestamp time) {
    Choice choice;
    // A missing piece has left no times behind, so it may have held the moment that is wanted.
    Choice unknown;
    for (auto name = top_.generations.rbegin();
         name != top_.generations.rend() && choice.piece == nullptr; ++name) {
        Generation* listed = SF_TRY(generation(*name));
        choice = {listed, listed->last_with_moments(time)};
        if (const Generation::Piece* orphan = listed->orphan_after(choice.piece)) {
            unknown = {listed, nullptr, orphan};
        }
    }
    if (choice.piece == nullptr) return unknown;
    if (unknown.fault != nullptr && time > choice.piece->name.last &&
        (unknown.generation == choice.generation ||
         choice.piece == choice.generation->last_with_moments())) {
        return unknown;
    }
    if (top_.head && top_.head->generation < choice.generation->name()) {
        Generation* listed = SF_TRY(generation(top_.head->generation));
        const Choice other{listed, listed->last_with_moments(time)};
        if (other.piece != nullptr && has_overtaken(other, choice, time)) choice = other;
    }
    choice.fault = choice.piece->fault;
    return choice;
}

Result<History::Choice> History::choose(Timestamp time) {
    const Choice choice = SF_TRY(find(time));
    if (choice.generation != nullptr) return choice;
    if (const PieceName* earliest = SF_TRY(next_with_moments({}))) {
        return fail(ErrorCode::not_found, "{} does not go back to {}; its earliest moment is {}",
                    place_.name(), timestamp_text(time), timestamp_text(earliest->first));
    }
    return fail(ErrorCode::not_found, "{} has no complete snapshot yet", place_.name());
}

Result<std::optional<Timestamp>> History::last_sound_moment(Timestamp time) {
    for (auto name = top_.generations.rbegin(); name != top_.generations.rend(); ++name) {
        const auto& pieces = SF_TRY(generation(*name))->pieces();
        for (auto piece = pieces.rbegin(); piece != pieces.rend(); ++piece) {
            const Timestamp moment = piece->name.last;
            if (!piece->name.has_moments() || piece->fault != nullptr || moment > time) continue;
            // Another piece may have a commit of the same time, so see what a restore would take.
            if (SF_TRY(find(moment)).fault == nullptr) return moment;
        }
    }
    return std::nullopt;
}

tl::unexpected<Error> History::explain(const Choice& choice, Timestamp time) {
    const std::string fault = choice.generation->describe(place_, *choice.fault);
    const Result<std::optional<Timestamp>> moment = last_sound_moment(time);
    if (!moment) return fail(ErrorCode::damaged, "{}; also, {}", fault, moment.error().message);
    if (!*moment) return fail(ErrorCode::damaged, "{}; no earlier moment can be restored", fault);
    return fail(ErrorCode::damaged, "{}; the last moment that can still be restored is {}", fault,
                timestamp_text(**moment));
}

Result<const PieceName*> History::next_with_moments(const Choice& choice) {
    for (const GenerationName& name : top_.generations) {
        if (choice.generation != nullptr && name < choice.generation->name()) continue;
        const Generation* listed = SF_TRY(generation(name));
        for (const Generation::Piece& piece : listed->pieces()) {
            if (piece.name.has_moments() &&
                (listed != choice.generation ||
                 piece.name.extent.end > choice.piece->name.extent.end)) {
                return &piece.name;
            }
        }
    }
    return nullptr;
}

std::string History::describe_head() const {
    return fmt::format("{}/{} is {}, so the loss of the newest pieces would go unnoticed",
                       place_.name(), head_name, top_.is_head_damaged ? "damaged" : "missing");
}

Result<std::vector<std::string>> History::warnings(const Choice& choice, Timestamp time) {
    std::vector<std::string> sentences;
    if (!top_.head) sentences.push_back(describe_head());
    const Timestamp last = choice.piece->name.last;
    const PieceName* next = time > last ? SF_TRY(next_with_moments(choice)) : nullptr;
    if (next != nullptr && next->moments == Moments::after_gap && next->first > time) {
        sentences.push_back(fmt::format("{} cannot restore any commit between {} and {}",
                                        place_.name(), timestamp_text(last),
                                        timestamp_text(next->first)));
    }
    return sentences;
}

Result<Restorable> History::spans() {
    Restorable found;
    if (top_.is_head_damaged) found.damage.push_back(describe_head());
    for (const GenerationName& name : top_.generations) {
        // All generations together may be very many pieces, so none is kept.
        const Generation listed = SF_TRY(Generation::read(place_, name, top_.head));
        const Generation::Piece* last = nullptr;
        for (const Generation::Piece& piece : listed.pieces()) {
            if (piece.fault == nullptr) last = &piece;
            if (piece.fault == &piece || piece.state != Generation::State::listed) {
                found.damage.push_back(listed.describe(place_, piece));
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
