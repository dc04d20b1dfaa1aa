#include "engine/retention/floor_raise.hpp"

#include "format/errors/try.hpp"

namespace streamfile::detail {

void Amount::add(const FloorRaise& raise) {
    records += excess(raise.to - raise.from, raise.freed.lost + raise.freed.written_off);
    stored_bytes += raise.freed.stored_bytes;
}

Result<const BlockRef*> FloorRaiser::oldest(Sequence bound) {
    if (raise.to >= bound) return nullptr;
    if (!cursor_) cursor_ = std::make_unique<KeyCursor>(*log_, raise.key, Place{raise.to});
    const BlockRef* block = SF_TRY(cursor_->peek());
    if (block != nullptr) raise.kept_frame = block->frame;
    return block;
}

Result<void> FloorRaiser::free(BlockRef block, Sequence bound) {
    if (raise.to == raise.from) raise.frames = {block.frame, block.frame};
    const Sequence first = std::max(block.first, raise.to);
    raise.to = std::min(block.last() + 1, bound);
    const bool is_whole = raise.to > block.last();
    block.count = excess(raise.to, first);
    if (is_whole || block.is_gap()) raise.freed.add(raise.key, block);
    if (!is_whole) return {};
    raise.frames.end = std::max(raise.frames.end, block.frame + 1);
    raise.kept_frame.reset();
    cursor_->pop();
    SF_TRY(oldest(next_));
    return {};
}

Result<void> FloorRaiser::free_before(Sequence bound) {
    while (const BlockRef* block = SF_TRY(oldest(bound))) SF_TRY(free(*block, bound));
    return {};
}

Result<void> write_floor(FramePacker& packer, const FloorRaise& raise, const KeyRow& row,
                         bool removes) {
    FloorChange change{raise.to, row.held, removes};
    change.left.subtract(raise.freed);
    return packer.add_entry(entry_name(Space::floor, raise.key), encode_floor_change(change));
}

}  // namespace streamfile::detail
