#include "engine/replica/pruner.hpp"

#include "format/errors/try.hpp"

#include <algorithm>
#include <iterator>

namespace streamfile::detail {

Result<bool> Pruner::plan(Timestamp oldest_kept, Timestamp handed_over, const GenerationName& own) {
    doomed_.clear();
    pieces_.clear();
    const TopLevel top = SF_TRY(read_top_level(place_));
    const std::vector<GenerationName>& names = top.generations;
    for (auto name = names.rbegin(); name != names.rend() && *name != names.front(); ++name) {
        if (*name > own || name->start > oldest_kept) continue;
        const Generation generation = SF_TRY(Generation::read(place_, *name, top.head));
        const Generation::Piece* first = generation.first_with_moments();
        if (first == nullptr || first->name.first > oldest_kept ||
            generation.last_with_moments()->fault != nullptr) {
            continue;
        }
        const Timestamp last = generation.last_with_moments()->name.last;
        needless_until_ = std::max(first->name.first, std::min(last, oldest_kept));
        const auto may_go = [&](const GenerationName& older) {
            return (!top.head || top.head->generation != older) &&
                   (name->start <= handed_over || !older.is_of(name->timeline, name->salt));
        };
        std::copy_if(std::next(name), names.rend(), std::back_inserter(doomed_), may_go);
        break;
    }
    return names.size() > doomed_.size() + 1;
}

Result<void> Pruner::step() {
    Result<void> removed = remove_some();
    if (!removed) doomed_.clear();
    return removed;
}

Result<void> Pruner::remove_some() {
    const std::string folder = name_text(doomed_.back());
    if (pieces_.empty()) {
        SF_TRY(place_.list(folder, [&](std::string_view name, auto /*size_bytes*/) {
            if (const auto piece = parse_piece_name(name)) pieces_.push_back(*piece);
        }));
        std::ranges::sort(pieces_, {}, [](const PieceName& piece) { return piece.extent.end; });
        // A generation with later commits is of another timeline, or another replicator still adds
        // to it. Either way a restore may need it.
        if (std::ranges::any_of(pieces_, [&](const PieceName& piece) {
                return piece.has_moments() && piece.last > needless_until_;
            })) {
            pieces_.clear();
            doomed_.pop_back();
            return {};
        }
    }
    // The last pieces go first, so that what a kill leaves can still be restored.
    constexpr std::size_t step_pieces = 256;
    std::vector<std::string> names;
    for (; !pieces_.empty() && names.size() < step_pieces; pieces_.pop_back()) {
        names.push_back(name_text(pieces_.back()));
    }
    if (!names.empty()) SF_TRY(place_.remove(folder, names));
    if (!pieces_.empty()) return {};
    doomed_.pop_back();
    return place_.remove_folder(folder);
}

}  // namespace streamfile::detail
