#include "engine/catalog/key_state.hpp"

namespace streamfile::detail {
namespace {

void append_block(KeyRow& row, const BlockRef& ref) {
    row.unindexed.push_back(ref);
    row.next = ref.last() + 1;
    row.last_frame = ref.frame;
    row.is_removed = false;
    row.held.add(row.key, ref);
}

/// Makes the row forget the blocks below its floor, as far as it can without writing a new index.
void drop_freed_blocks(KeyRow& row) {
    const std::vector<IndexLink> roots = row.roots.unpack();
    if (!roots.empty() && roots.back().last >= row.floor) return;
    row.run_count = 0;
    row.roots = {};
    std::erase_if(row.unindexed, [&](const BlockRef& block) { return block.last() < row.floor; });
}

}  // namespace

BlockRef gap_before(const BlockRef& next, Sequence first) {
    SF_ASSERT(first < next.first);
    // The gap's time must not be `Timestamp::min()`, because that value marks a gap that a repair
    // has written off.
    const Timestamp latest = std::max(next.latest, Timestamp::min() + Timestamp::duration{1});
    return {next.frame, next.offset, first, next.first - first, latest, 0, next.ahead_ns};
}

std::uint64_t KeyState::add_block(const BlockRef& ref) {
    if (is_partial_) {
        row_.unindexed.push_back(ref);
        return 0;
    }
    // A block that starts below the key's next sequence repeats sequences, so it is ignored here,
    // and `verify` reports it. But if the key holds no records, the block need only end at or after
    // that sequence. This is because copying a file sets each key's floor before it adds the
    // blocks, and the floor may lie inside the first block.
    const bool is_first = row_.floor == row_.next && !ref.is_gap();
    if (row_.is_lost || (is_first ? ref.last() : ref.first) < row_.next) return 0;
    const std::uint64_t missing = excess(ref.first, row_.next);
    if (missing > 0) append_block(row_, gap_before(ref, row_.next));
    append_block(row_, ref);
    return missing;
}

void KeyState::raise_floor(const FloorChange& change, Offset frame) {
    if (row_.is_lost || change.floor < row_.floor) return;
    row_.floor = change.floor;
    row_.held = change.left;
    row_.is_removed = change.removes;
    if (is_partial_) {
        row_.last_frame = frame;
        return;
    }
    row_.next = std::max(row_.next, row_.floor);
    const std::uint64_t kept = row_.next - row_.floor;
    if (kept == 0) row_.held = {};
    // A failed sync may have taken all records of a key that was about to be removed.
    if (kept > 0 || !row_.was_used()) row_.is_removed = false;
    row_.held.lost = std::min(row_.held.lost, kept);
    row_.held.written_off = std::min(row_.held.written_off, kept - row_.held.lost);
    drop_freed_blocks(row_);
}

void KeyState::note_exemption(const Entry& entry) {
    const bool is_policy = is_in(Space::policy, entry.name);
    (is_policy ? row_.has_policy : row_.is_dead_letter_key) = entry.value.has_value();
    (is_policy ? knows_policy_ : knows_dead_letters_) = true;
}

std::uint64_t KeyState::complete(KeyRow stored) {
    SF_ASSERT(is_partial_ && stored.key == row_.key);
    // The result is built aside, so that the key stays as it was if memory runs out.
    KeyState whole{{}, false};
    whole.row_ = std::move(stored);
    if (knows_policy_) whole.row_.has_policy = row_.has_policy;
    if (knows_dead_letters_) whole.row_.is_dead_letter_key = row_.is_dead_letter_key;
    std::uint64_t missing = 0;
    auto block = row_.unindexed.begin();
    if (const Offset floor_frame = row_.last_frame; floor_frame != Offset{0}) {
        for (; block != row_.unindexed.end() && block->frame < floor_frame; ++block) {
            missing += whole.add_block(*block);
        }
        whole.raise_floor({row_.floor, row_.held, row_.is_removed}, floor_frame);
    }
    for (; block != row_.unindexed.end(); ++block) missing += whole.add_block(*block);
    replace(std::move(whole.row_), newest_format);
    return missing;
}

void KeyState::replace(KeyRow row, Format format) {
    if (format == Format::one) {
        row.has_policy = row_.has_policy;
        row.is_dead_letter_key = row_.is_dead_letter_key;
    }
    // The key's string is kept, because a checkpoint that is being written may hold a view of it.
    row.key.swap(row_.key);
    row_ = std::move(row);
    is_partial_ = false;
}

}  // namespace streamfile::detail
