#include "engine/replica/generation.hpp"

#include "format/errors/try.hpp"
#include "format/replica/piece.hpp"

#include <algorithm>
#include <ranges>

namespace streamfile::detail {

Result<Generation> Generation::read(ReplicaPlace& place, const GenerationName& name,
                                    const std::optional<Head>& head) {
    Generation generation{name};
    std::deque<Piece>& pieces = generation.pieces_;
    SF_TRY(place.list(name_text(name), [&](std::string_view text, auto size_bytes) {
        if (const std::optional<PieceName> piece = parse_piece_name(text)) {
            pieces.push_back(
                {.name = *piece,
                 .state = size_bytes == piece->size_bytes ? State::listed : State::cut});
        }
    }));
    if (head && head->generation == name &&
        std::ranges::count(pieces, head->piece, &Piece::name) == 0) {
        pieces.push_back({.name = head->piece, .state = State::missing});
    }
    generation.link();
    generation.drop_unfinished(head);
    return generation;
}

bool Generation::is_first(const PieceName& piece) const {
    return piece.extent.begin == first_frame_offset && piece.link == link_to(name_text(name_));
}

void Generation::link() {
    // A parent sorts before its child, even if one of them holds no bytes.
    std::ranges::sort(pieces_, {}, [](const Piece& piece) {
        return std::pair{piece.name.extent.end, fields_of(piece.name)};
    });
    const auto end_of = [](const Piece& piece) { return piece.name.extent.end; };
    for (auto piece = pieces_.begin(); piece != pieces_.end(); ++piece) {
        const bool needs_parent = !is_first(piece->name);
        piece->parent = nullptr;
        for (const Piece& other : std::ranges::equal_range(pieces_.begin(), piece,
                                                           piece->name.extent.begin, {}, end_of)) {
            if (needs_parent && link_to(name_text(other.name)) == piece->name.link) {
                piece->parent = &other;
            }
        }
        piece->fault = piece->parent != nullptr ? piece->parent->fault : nullptr;
        if (piece->fault == nullptr &&
            (piece->state != State::listed || (needs_parent && piece->parent == nullptr))) {
            piece->fault = &*piece;
        }
    }
}

void Generation::drop_unfinished(const std::optional<Head>& head) {
    // Some remotes keep the start of a file whose upload has failed. Nothing builds on such a
    // piece, and either it lies past the head, or another piece was shipped in its place.
    const auto is_unfinished = [&](const Piece& piece) {
        if (piece.state != State::cut || head == Head{name_, piece.name} ||
            std::ranges::count(pieces_, &piece, &Piece::parent) > 0) {
            return false;
        }
        return (head && std::pair{head->generation, head->piece.extent.end} <=
                            std::pair{name_, piece.name.extent.begin}) ||
               std::ranges::any_of(pieces_, [&](const Piece& other) {
                   return other.state == State::listed &&
                          other.name.extent.begin == piece.name.extent.begin;
               });
    };
    std::vector<PieceName> unfinished;
    for (const Piece& piece : pieces_) {
        if (is_unfinished(piece)) unfinished.push_back(piece.name);
    }
    if (unfinished.empty()) return;
    std::erase_if(pieces_, [&](const Piece& piece) {
        return std::ranges::count(unfinished, piece.name) > 0;
    });
    link();
}

const Generation::Piece* Generation::first_with_moments() const {
    const auto found = std::ranges::find_if(pieces_, &PieceName::has_moments, &Piece::name);
    return found == pieces_.end() ? nullptr : &*found;
}

const Generation::Piece* Generation::last_with_moments(Timestamp time) const {
    for (auto piece = pieces_.rbegin(); piece != pieces_.rend(); ++piece) {
        if (piece->name.has_moments() && piece->name.first <= time) return &*piece;
    }
    return nullptr;
}

const Generation::Piece* Generation::orphan_after(const Piece* piece) const {
    for (const Piece& later : pieces_) {
        if (piece != nullptr && later.name.extent.end <= piece->name.extent.end) continue;
        if (later.parent == nullptr && !is_first(later.name)) return &later;
        if (later.name.has_moments()) break;
    }
    return nullptr;
}

void Generation::mark(const Piece& piece, State state) {
    std::ranges::find(pieces_, piece.name, &Piece::name)->state = state;
    link();
}

std::string Generation::describe(ReplicaPlace& place, const Piece& fault) const {
    const auto sentence = [&](std::string_view piece, std::string_view phrase) {
        return fmt::format("the piece {}/{}/{} {}", place.name(), name_text(name_), piece, phrase);
    };
    const std::string text = name_text(fault.name);
    if (fault.state == State::cut) return sentence(text, "is cut, or has grown");
    if (fault.state == State::missing) return sentence(text, "is missing");
    if (fault.state == State::changed) return sentence(text, "is changed");
    // Its parent is missing. The whole name of that is in its header, and part of it in its name.
    const std::string path = name_text(name_, fault.name);
    const Result<PieceHeader> header =
        place.read(path, piece_header_bytes).and_then([&](const std::string& bytes) {
            return decode_piece_header(bytes, path);
        });
    return sentence(header ? name_text(header->parent)
                           : fmt::format("*-{:012x}-*", to_bytes(fault.name.extent.begin)),
                    "is missing");
}

std::vector<const Generation::Piece*> chain_to(const Generation::Piece& last) {
    std::vector<const Generation::Piece*> chain;
    for (const auto* piece = &last; piece != nullptr; piece = piece->parent) chain.push_back(piece);
    std::ranges::reverse(chain);
    return chain;
}

}  // namespace streamfile::detail
