#include "engine/read/key_cursor.hpp"

#include "engine/log/lookup.hpp"
#include "format/errors/assert.hpp"
#include "format/errors/try.hpp"

namespace streamfile::detail {
namespace {

/// Returns the first of `links` whose subtree of the index may hold the next record that `place`
/// wants. It moves `place` past the subtrees that it skips.
std::optional<IndexLink> choose(std::span<const IndexLink> links, Place& place) {
    for (const IndexLink& link : links) {
        if (place.is_within(link.last, link.latest)) return link;
        place.next = std::max(place.next, link.last + 1);
    }
    return std::nullopt;
}

}  // namespace

Result<const BlockRef*> KeyCursor::peek() {
    while (taken_ == listed_.size()) {
        listed_.clear();
        taken_ = 0;
        if (!SF_TRY(refill())) return nullptr;
    }
    return &listed_[taken_];
}

void KeyCursor::list(std::span<const BlockRef> blocks) {
    const auto is_passed = [&](const BlockRef& block) { return block.last() < place_.next; };
    for (auto block = std::ranges::partition_point(blocks, is_passed);
         block != blocks.end() && listed_.size() < max_run_blocks; ++block) {
        if (place_.is_within(block->last(), block->latest)) {
            listed_.push_back(*block);
            place_.not_before = Timestamp::min();
        }
        place_.next = block->last() + 1;
        last_frame_ = std::max(last_frame_, block->frame);
    }
}

Result<bool> KeyCursor::refill() {
    SF_ASSERT(listed_.empty());
    std::optional<IndexLink> link;
    if (!path_.empty()) {
        link = choose(path_.back().children, place_);
        if (!link) {
            list(path_.back().blocks);
            path_.pop_back();
        }
    } else {
        const bool has_more =
            SF_TRY(look_at_key(*log_, key_, [&](const Catalog&, const KeyRow& row) {
                has_lost_row_ = row.is_lost;
                if (place_.next >= row.next) return false;
                link = choose(row.roots.unpack(), place_);
                if (link) return true;
                list(row.unindexed);
                return !listed_.empty();
            }));
        if (!has_more) return false;
    }
    if (link) SF_TRY(descend(*link));
    return true;
}

Result<void> KeyCursor::descend(IndexLink link) {
    std::string bytes(link.size_bytes, '\0');
    for (const ReadFrom from : {ReadFrom::anywhere, ReadFrom::device}) {
        const std::size_t size = SF_TRY(log_->file().read(link.offset, bytes, from));
        if (auto run = decode_run(key_, link, std::string_view{bytes}.substr(0, size))) {
            path_.push_back(std::move(*run));
            return {};
        }
    }
    if (!damaged_run_) damaged_run_ = link.extent();
    return scan_for(link);
}

Result<void> KeyCursor::scan_for(const IndexLink& link) {
    FrameWalk walk{log_->file(), log_->header().salt, last_frame_};
    const auto list_gap_before = [&](const BlockRef& block) {
        if (block.first > place_.next) list(std::array{gap_before(block, place_.next)});
    };
    while (listed_.size() < max_run_blocks && place_.next <= link.last) {
        const FrameWalk::Step step = SF_TRY(walk.next(link.offset));
        if (step == FrameWalk::Step::end) {
            list_gap_before({last_frame_, last_frame_, link.last + 1, 0, link.latest});
            break;
        }
        if (step == FrameWalk::Step::hole) continue;
        for (const auto& [key, ref] : walk.frame().blocks) {
            if (key != key_) continue;
            list_gap_before(ref);
            list({&ref, 1});
        }
    }
    return {};
}

}  // namespace streamfile::detail
