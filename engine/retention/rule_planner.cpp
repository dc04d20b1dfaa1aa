#include "engine/retention/rule_planner.hpp"

#include "format/errors/try.hpp"

#include <queue>

namespace streamfile::detail {

std::uint64_t RulePlanner::bytes_over_target() const {
    const std::uint64_t limit_bytes = rule_.policy.max_bytes.value_or(max_number);
    return excess(held_bytes_ + 1, limit_bytes - limit_bytes / limit_shares);
}

Result<void> RulePlanner::add(const KeyRow& row) {
    const bool is_covered = !rule_.scope.empty() || !row.is_exempt();
    if (row.floor == row.next || !is_covered || names_.contains(row.key)) return {};
    newest_frame_ = std::max(newest_frame_, row.last_frame);
    const Retention& policy = rule_.policy;
    const std::optional<Pin> pin = SF_TRY(pins_.lowest(row.key));
    const Sequence settled_end = pin ? std::min(pin->sequence, row.next) : row.next;
    Key& key = keys_.emplace_back(
        Key{FloorRaiser{log_, row}, policy.discard_unread ? row.next : settled_end});
    FloorRaise& raise = key.raiser.raise;
    names_.insert(raise.key);

    if (policy.consumed && pin) SF_TRY(key.raiser.free_before(settled_end));
    if (raise.to > raise.from) raise.least_pin = raise.to;
    if (policy.max_age) SF_TRY(free_expired(key, *policy.max_age));
    held_bytes_ = excess(held_bytes_, raise.freed.stored_bytes);
    key.raiser.rest();
    return {};
}

Result<void> RulePlanner::add_if_expired(const KeyRow& row) {
    const std::size_t count = keys_.size();
    SF_TRY(add(row));
    if (keys_.size() == count) return {};
    if (const FloorRaise& raise = keys_.back().raiser.raise; raise.to == raise.from) {
        names_.erase(raise.key);
        keys_.pop_back();
    }
    return {};
}

void RulePlanner::expect_expiry(Timestamp aged_from) {
    if (!rule_.policy.max_age || aged_from == Timestamp::max()) return;
    const std::chrono::milliseconds age = *rule_.policy.max_age;
    const Timestamp due = std::max(std::min(aged_from, now_) + age, now_ + age / age_shares);
    next_expiry_ = std::min(next_expiry_.value_or(due), due);
}

Result<Timestamp> RulePlanner::aged_from(const BlockRef& block) {
    if (block.aged_from() <= now_ || log_.header().format == Format::one) return block.aged_from();
    if (block.frame < future_frames_.begin || block.frame >= future_frames_.end) {
        after_future_frames_ = now_;
        FrameWalk walk{log_.file(), log_.header().salt, block.frame};
        for (const Offset end = log_.end();;) {
            const FrameWalk::Step step = SF_TRY(walk.next(end));
            if (step == FrameWalk::Step::end) break;
            if (step == FrameWalk::Step::hole) continue;
            const Timestamp time = walk.frame().time.value_or(Timestamp::max());
            if (time > now_) continue;
            after_future_frames_ = time;
            break;
        }
        future_frames_ = {block.frame, walk.extent().end};
    }
    return after_future_frames_;
}

Result<void> RulePlanner::free_expired(Key& key, std::chrono::milliseconds age) {
    while (const BlockRef* block = SF_TRY(key.raiser.oldest(key.bound))) {
        if (const Timestamp time = SF_TRY(aged_from(*block)); time >= now_ - age) {
            expect_expiry(time);
            break;
        }
        SF_TRY(key.raiser.free(*block, key.bound));
    }
    return {};
}

Result<void> RulePlanner::free_oldest(Offset end, bool has_newest, bool commit_waits) {
    using Front = std::pair<Offset, Key*>;
    // `fronts` holds the keys whose oldest block can be freed. `freeable_bytes` is the stored size
    // that those keys have left.
    std::priority_queue<Front, std::vector<Front>, std::greater<>> fronts;
    std::uint64_t freeable_bytes = 0;
    const auto enter = [&](Key& key) -> Result<void> {
        const BlockRef* block = SF_TRY(key.raiser.oldest(key.bound));
        if (block == nullptr || block->last() >= key.bound || block->frame >= end) return {};
        fronts.emplace(block->offset, &key);
        freeable_bytes += key.raiser.left_bytes();
        return {};
    };
    for (Key& key : keys_) SF_TRY(enter(key));
    while (bytes_over_target() > 0 && !fronts.empty()) {
        Key& key = *fronts.top().second;
        const BlockRef block = *SF_TRY(key.raiser.oldest(key.bound));
        if (has_newest && block.frame >= newest_frame_ &&
            (commit_waits ? held_bytes_ : freeable_bytes) < rule_.policy.max_bytes) {
            break;
        }
        fronts.pop();
        const std::uint64_t before_bytes = key.raiser.left_bytes();
        SF_TRY(key.raiser.free(block, key.bound));
        freeable_bytes -= before_bytes;
        held_bytes_ = excess(held_bytes_, before_bytes - key.raiser.left_bytes());
        SF_TRY(enter(key));
    }
    return {};
}

std::vector<FloorRaise> RulePlanner::take(std::optional<Timestamp>& next_expiry) && {
    if (next_expiry_) next_expiry = std::min(next_expiry.value_or(*next_expiry_), *next_expiry_);
    std::vector<FloorRaise> raises;
    for (Key& key : keys_) {
        FloorRaise& raise = raises.emplace_back(std::move(key.raiser.raise));
        raise.is_by_file_policy = rule_.scope.empty();
        if (!rule_.policy.discard_unread) raise.least_pin = raise.to;
    }
    return raises;
}

}  // namespace streamfile::detail
