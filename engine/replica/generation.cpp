#include "engine/replica/generation.hpp"

#include "format/errors/try.hpp"
#include "format/replica/piece.hpp"

#include <algorithm>
#include <set>

namespace streamfile::detail {

Result<TopLevel> read_top_level(ReplicaPlace& place) {
    TopLevel top;
    bool has_head = false;
    bool is_later = false;
    SF_TRY(place.list("", [&](std::string_view name, std::optional<std::uint64_t> size_bytes) {
        has_head |= size_bytes && name == head_name;
        is_later |= name.starts_with(later_layout_prefix);
        const auto generation = size_bytes ? std::nullopt : parse_generation_name(name);
        if (generation) top.generations.push_back(*generation);
    }));
    if (is_later) {
        return fail(ErrorCode::newer_format,
                    "the replica in {} has a newer layout; upgrade streamfile", place.name());
    }
    if (has_head) top.head = decode_head(SF_TRY(place.read(head_name, max_head_bytes)));
    top.is_head_damaged = has_head && !top.head;
    if (top.head && std::ranges::count(top.generations, top.head->generation) == 0) {
        top.generations.push_back(top.head->generation);
    }
    std::ranges::sort(top.generations);
    return top;
}

Result<Generation> Generation::read(ReplicaPlace& place, const GenerationName& name,
                                    const std::optional<Head>& head,
                                    std::span<const BadPiece> known_bad) {
    Generation generation{name};
    std::deque<Piece>& pieces = generation.pieces_;
    SF_TRY(place.list(name_text(name), [&](std::string_view text, auto size_bytes) {
        if (const std::optional<PieceName> piece = parse_piece_name(text)) {
            const bool is_cut = size_bytes != piece->size_bytes;
            pieces.push_back(
                {.name = *piece, .state = is_cut ? PieceState::cut : PieceState::listed});
        }
    }));
    if (head && head->generation == name &&
        std::ranges::count(pieces, head->piece, &Piece::name) == 0) {
        pieces.push_back({.name = head->piece, .state = PieceState::missing});
    }
    generation.link();
    generation.drop_unfinished(head);
    for (const BadPiece& bad : known_bad) {
        const auto found = std::ranges::find(pieces, bad.name, &Piece::name);
        if (bad.generation == name && found != pieces.end()) found->state = bad.state;
    }
    if (!known_bad.empty()) generation.link();
    return generation;
}

void Generation::link() {
    // A parent sorts before its child, even if one of them holds no bytes.
    std::ranges::sort(pieces_, {}, [](const Piece& piece) {
        return std::tuple{piece.name.extent.end, piece.name.extent.begin, piece.name.tag};
    });
    const std::uint32_t first_link = link_to(name_text(name_));
    const auto end_of = [](const Piece& piece) { return piece.name.extent.end; };
    for (auto piece = pieces_.begin(); piece != pieces_.end(); ++piece) {
        const Offset begin = piece->name.extent.begin;
        *piece = {.name = piece->name, .state = piece->state};
        piece->is_orphan = begin != first_frame_offset || piece->name.link != first_link;
        for (Piece& other : std::ranges::equal_range(pieces_.begin(), piece, begin, {}, end_of)) {
            if (!piece->is_orphan || link_to(name_text(other.name)) != piece->name.link) continue;
            piece->is_orphan = false;
            piece->parent = &other;
            piece->fault = other.fault;
            other.has_child = true;
        }
        if (piece->fault == nullptr && (piece->is_orphan || piece->state != PieceState::listed)) {
            piece->fault = &*piece;
        }
    }
}

void Generation::drop_unfinished(const std::optional<Head>& head) {
    const auto is_past_head = [&](Offset end) {
        return head && head->generation.timeline == name_.timeline &&
               std::pair{head->generation, head->piece.extent.end} < std::pair{name_, end};
    };
    std::set<Offset> cut_begins;
    for (const Piece& piece : pieces_) {
        if (piece.state == PieceState::cut) cut_begins.insert(piece.name.extent.begin);
    }
    for (const Piece& piece : pieces_) {
        if (piece.state == PieceState::listed) cut_begins.erase(piece.name.extent.begin);
    }
    // Past the head, a listing may miss a piece that arrives while it runs. And some remotes keep
    // the start of a file whose upload has failed, even after another was shipped in its place.
    std::vector<bool> is_unfinished;
    for (const Piece& piece : pieces_) {
        const Piece* fault = piece.fault;
        is_unfinished.push_back(
            (fault != nullptr &&
             is_past_head(fault->is_orphan ? fault->name.extent.begin : fault->name.extent.end)) ||
            (piece.state == PieceState::cut && !piece.has_child &&
             head != Head{name_, piece.name} && !cut_begins.contains(piece.name.extent.begin)));
    }
    std::size_t kept = 0;
    for (std::size_t index = 0; index < pieces_.size(); ++index) {
        if (!is_unfinished[index]) pieces_[kept++] = pieces_[index];
    }
    if (kept == pieces_.size()) return;
    pieces_.resize(kept);
    link();
}

const Generation::Piece* Generation::first_with_moments() const {
    const auto found = std::ranges::find_if(pieces_, &PieceName::has_moments, &Piece::name);
    return found == pieces_.end() ? nullptr : &*found;
}

const Generation::Piece* Generation::last_with_moments() const {
    const auto found = std::ranges::find_if(pieces_.rbegin(), pieces_.rend(),
                                            &PieceName::has_moments, &Piece::name);
    return found == pieces_.rend() ? nullptr : &*found;
}

std::string Generation::describe(ReplicaPlace& place, const Piece& fault) const {
    const auto sentence = [&](std::string_view piece, PieceState state) {
        constexpr std::array phrases{"", "is cut, or has grown", "is missing", "is changed",
                                     "is unreadable, because of an I/O error"};
        return fmt::format("the piece {}/{}/{} {}", place.name(), name_text(name_), piece,
                           phrases.at(static_cast<std::size_t>(state)));
    };
    if (fault.state != PieceState::listed) return sentence(name_text(fault.name), fault.state);
    // An orphan has the whole name of its parent in its header, and a part of it in its own name.
    const std::string path = name_text(name_, fault.name);
    const Result<PieceHeader> header =
        place.read(path, piece_header_bytes).and_then([&](const std::string& bytes) {
            return decode_piece_header(bytes, path);
        });
    return sentence(header ? name_text(header->parent)
                           : fmt::format("*-{:012x}-*", to_bytes(fault.name.extent.begin)),
                    PieceState::missing);
}

std::vector<const Generation::Piece*> chain_to(const Generation::Piece& last) {
    std::vector<const Generation::Piece*> chain;
    for (const auto* piece = &last; piece != nullptr; piece = piece->parent) chain.push_back(piece);
    std::ranges::reverse(chain);
    return chain;
}

}  // namespace streamfile::detail
