#include "engine/read/block_walk.hpp"

#include "engine/log/lookup.hpp"

namespace streamfile::detail {

BlockWalk::BlockWalk(std::shared_ptr<LiveLog> live, WalkPlace place)
    : live_(std::move(live)), log_(live_->current()), rewinds_(log_->rewinds()) {
    move_to(place);
}

void BlockWalk::move_to(WalkPlace place) {
    limit_ = log_->end();
    const bool is_in_log = place.salt == log_->header().salt && place.frame <= limit_;
    frame_ = is_in_log ? std::max(place.frame, first_frame_offset) : first_frame_offset;
    walk_ = std::make_unique<FrameWalk>(log_->file(), log_->header().salt, frame_);
    count_ = taken_ = 0;
    sequences_.reset();
    is_in_hole_ = false;
}

void BlockWalk::move_to_end() {
    const LogEnd end = log_->inspect([](const Catalog& catalog) { return catalog.end(); });
    move_to({log_->header().salt, end.offset});
    sequences_ = end.totals.sequences;
}

Result<void> BlockWalk::refresh() {
    std::shared_ptr<Log> log = SF_TRY(live_->refresh());
    const std::uint64_t rewinds = log->rewinds();
    if (log == log_ && rewinds == rewinds_) return {};
    log_ = std::move(log);
    rewinds_ = rewinds;
    move_to({});
    return {};
}

Result<BlockWalk::Step> BlockWalk::next() {
    while (taken_ == count_) {
        const Offset at = walk_->extent().end;
        if (!is_in_hole_) frame_ = at;
        count_ = taken_ = 0;
        if (at >= limit_) limit_ = log_->end();
        const FrameWalk::Step step = SF_TRY(walk_->next(limit_));
        if (step == FrameWalk::Step::end)
            return std::exchange(is_in_hole_, false) ? Step::hole : Step::end;
        const bool follows_hole = std::exchange(is_in_hole_, step == FrameWalk::Step::hole);
        if (is_in_hole_) continue;
        const Frame& frame = walk_->frame();
        count_ = frame.blocks.size();
        const auto before = std::exchange(sequences_, frame.end.totals.sequences);
        if (follows_hole && before != frame.start.totals.sequences) return Step::hole;
        frame_ = at;
    }
    ++taken_;
    return Step::block;
}

Result<bool> BlockWalk::open(BlockDecoder& decoder, Durability visibility) {
    const auto& [key, ref] = block();
    if (ref.is_gap()) return false;
    if (visibility == Durability::durable && log_->durable() <= ref.frame) {
        SF_TRY(log_->sync_through(ref.frame + 1));
    }
    if (log_->rewinds() != rewinds_ || log_->replacement() == Replacement::done) return false;
    if (log_->last_retention_change() >= ref.frame) {
        const Result<KeyRow> row = find_key(*log_, key);
        if (!row || row->floor > ref.first) return false;
    }
    return decoder.open(key, ref, SF_TRY(walk_->reader().bytes(ref.extent())));
}

}  // namespace streamfile::detail
