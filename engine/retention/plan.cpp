#include "engine/retention/plan.hpp"

#include "engine/log/catalog_scan.hpp"
#include "engine/log/lookup.hpp"
#include "engine/log/rules.hpp"
#include "engine/read/key_cursor.hpp"
#include "engine/write/frame_packer.hpp"
#include "format/errors/assert.hpp"
#include "format/errors/try.hpp"
#include "format/file/entry.hpp"

#include <queue>

namespace streamfile::detail {
namespace {

/// A key that the planner is working on, with the `FloorRaise` that is planned for it so far.
struct Candidate {
    FloorRaise raise;
    Sequence next = 1;
    std::uint64_t stored_bytes = 0;
    std::optional<Sequence> pin;
    std::unique_ptr<KeyCursor> cursor;

    [[nodiscard]] std::uint64_t left_bytes() const {
        return excess(stored_bytes, raise.freed.stored_bytes);
    }
    /// The highest floor that `max_bytes` or `max_age` may set. It is no higher than the key's
    /// lowest pin, unless the policy has `discard_unread`.
    [[nodiscard]] Sequence bound() const {
        return raise.rule.policy.discard_unread ? next : std::min(next, pin.value_or(next));
    }
};

class Planner {
public:
    Planner(Log& log, Occasion occasion)
        : log_(log), occasion_(occasion), now_(log.clock().wall()) {}

    Result<RetentionPlan> run() {
        plan_.rewinds = log_.rewinds();
        pins_ = SF_TRY(lowest_pins(log_));
        for (const Rule& rule : SF_TRY(all_rules(log_))) SF_TRY(apply(rule));
        return std::move(plan_);
    }

private:
    /// Adds to the plan what one rule frees.
    Result<void> apply(const Rule& rule) {
        const Retention& policy = rule.policy;
        std::uint64_t held_bytes = SF_TRY(bytes_under(log_, rule));
        end_ = log_.end();
        if (!policy.consumed && !policy.max_age &&
            held_bytes < policy.max_bytes.value_or(max_number)) {
            return {};
        }
        Offset newest_frame{};
        std::vector<Candidate> keys;
        const auto add = [&](const KeyRow& row) -> Result<void> {
            if (row.floor == row.next || (rule.scope.empty() && row.is_exempt())) return {};
            newest_frame = std::max(newest_frame, row.last_frame);
            const auto pin = pins_.find(row.key);
            keys.push_back({{row.key, rule, row.floor, row.floor, 0, {}, {}},
                            row.next,
                            row.held.stored_bytes,
                            pin != pins_.end() ? std::optional{pin->second.sequence} : std::nullopt,
                            {}});
            return {};
        };
        if (rule.scope.empty()) {
            SF_TRY(for_each_key(log_, add));
        } else {
            SF_TRY(add(SF_TRY(find_key(log_, rule.scope))));
        }
        for (Candidate& key : keys) {
            if (policy.consumed && key.pin) SF_TRY(free_settled(key, std::min(*key.pin, key.next)));
            if (policy.max_age) SF_TRY(free_old(key, *policy.max_age));
            held_bytes = excess(held_bytes, key.raise.freed.stored_bytes);
            key.cursor.reset();
        }
        if (policy.max_bytes && held_bytes >= *policy.max_bytes) {
            SF_TRY(free_oldest(keys, held_bytes, *policy.max_bytes, newest_frame));
        }
        for (Candidate& key : keys) {
            if (key.raise.to > key.raise.from) plan_.raises.push_back(std::move(key.raise));
        }
        return {};
    }

    /// Returns the key's oldest block that is not wholly freed, or null if the new floor has
    /// reached `bound`.
    Result<const BlockRef*> oldest(Candidate& key, Sequence bound) {
        if (key.raise.to >= bound) return nullptr;
        if (!key.cursor)
            key.cursor = std::make_unique<KeyCursor>(log_, key.raise.key, Place{key.raise.to});
        return key.cursor->peek();
    }

    /// Raises the key's new floor past `block`, which is the key's oldest block, but no further
    /// than `bound`.
    Result<void> free(Candidate& key, BlockRef block, Sequence bound) {
        FloorRaise& raise = key.raise;
        if (raise.to == raise.from) raise.frames = {block.frame, block.frame};
        const Sequence first = std::max(block.first, raise.to);
        raise.to = std::min(block.last() + 1, bound);
        const bool is_whole = raise.to > block.last();
        block.count = excess(raise.to, first);
        if (is_whole || block.is_gap()) raise.freed.add(raise.key, block);
        if (!is_whole) return {};
        key.cursor->pop();
        const BlockRef* kept = SF_TRY(oldest(key, key.next));
        raise.frames.end = std::max(raise.frames.end, kept == nullptr ? end_ : kept->frame);
        return {};
    }

    /// Frees the records before `bound`, which every subscription has settled.
    Result<void> free_settled(Candidate& key, Sequence bound) {
        while (const BlockRef* block = SF_TRY(oldest(key, bound))) SF_TRY(free(key, *block, bound));
        if (key.raise.to > key.raise.from) key.raise.settled_to = key.raise.to;
        return {};
    }

    /// Frees the blocks that are older than `age`, and notes when the next one expires.
    Result<void> free_old(Candidate& key, std::chrono::milliseconds age) {
        while (const BlockRef* block = SF_TRY(oldest(key, key.bound()))) {
            if (block->latest >= now_ - age) {
                const Timestamp due =
                    std::max(std::min(block->latest, now_) + age, now_ + age / age_shares);
                plan_.next_expiry = std::min(plan_.next_expiry.value_or(due), due);
                break;
            }
            SF_TRY(free(key, *block, key.bound()));
        }
        return {};
    }

    /// Frees blocks in the order of the file, until the keys hold less than the target size, which
    /// is `limit_bytes - limit_bytes / limit_shares`. A key is skipped once a pin needs any record
    /// of its oldest block.
    ///
    /// The commits in `newest_frame` may have been acknowledged only a moment ago, so its blocks
    /// are freed only while the keys hold `limit_bytes` or more. A routine pass leaves the skipped
    /// keys out of that total. A plan for a commit that is waiting for room counts all the keys.
    Result<void> free_oldest(std::vector<Candidate>& keys, std::uint64_t held_bytes,
                             std::uint64_t limit_bytes, Offset newest_frame) {
        using Front = std::pair<Offset, Candidate*>;
        std::priority_queue<Front, std::vector<Front>, std::greater<>> fronts;
        // `fronts` holds the keys whose oldest block can be freed. `freeable_bytes` is the stored
        // size that those keys have left.
        std::uint64_t freeable_bytes = 0;
        const auto enter = [&](Candidate& key) -> Result<void> {
            const BlockRef* block = SF_TRY(oldest(key, key.bound()));
            if (block == nullptr || block->last() >= key.bound()) return {};
            fronts.emplace(block->offset, &key);
            freeable_bytes += key.left_bytes();
            return {};
        };
        for (Candidate& key : keys) SF_TRY(enter(key));
        while (held_bytes >= limit_bytes - limit_bytes / limit_shares && !fronts.empty()) {
            Candidate& key = *fronts.top().second;
            const BlockRef block = *SF_TRY(oldest(key, key.bound()));
            const std::uint64_t counted_bytes =
                occasion_ == Occasion::commit_waits ? held_bytes : freeable_bytes;
            if (block.frame >= newest_frame && counted_bytes < limit_bytes) break;
            fronts.pop();
            const std::uint64_t before_bytes = key.left_bytes();
            SF_TRY(free(key, block, key.bound()));
            freeable_bytes -= before_bytes;
            held_bytes = excess(held_bytes, before_bytes - key.left_bytes());
            SF_TRY(enter(key));
        }
        return {};
    }

    Log& log_;
    Occasion occasion_;
    Timestamp now_;
    Offset end_{};
    LowestPins pins_;
    RetentionPlan plan_;
};

/// Checks a `FloorRaise` again under the write lock. Since the plan was made, a subscription may
/// have been created or have moved back, or a dead letter may have exempted the key from the file's
/// policy.
Result<bool> is_still_allowed(const FloorRaise& raise, Log& log, const LowestPins& pins) {
    if (SF_TRY(find_key(log, raise.key)).floor != raise.from ||
        SF_TRY(rule_for(log, raise.key)) != raise.rule) {
        return false;
    }
    const auto pin = pins.find(raise.key);
    return pin == pins.end() ||
           pin->second.sequence >= (raise.rule.policy.discard_unread ? raise.settled_to : raise.to);
}

}  // namespace

void Amount::add(const RetentionPlan& plan) {
    for (const FloorRaise& raise : plan.raises) {
        records += excess(raise.to - raise.from, raise.freed.lost + raise.freed.written_off);
        stored_bytes += raise.freed.stored_bytes;
    }
}

Result<RetentionPlan> make_plan(Log& log, Occasion occasion) {
    return Planner{log, occasion}.run();
}

Result<Amount> preview_retention(const LiveLog& live, const std::optional<PolicyChange>& change) {
    const std::shared_ptr<Log> log = SF_TRY(live.snapshot());
    if (change) log->suppose({change->entry_name(), change->entry_value()});
    Amount freed;
    freed.add(SF_TRY(make_plan(*log)));
    return freed;
}

Result<void> write_floors(RetentionPlan& plan, Appender& appender) {
    Log& log = appender.log();
    const LowestPins pins = SF_TRY(lowest_pins(log));
    for (FloorRaise& raise : std::exchange(plan.raises, {})) {
        if (log.rewinds() == plan.rewinds && SF_TRY(is_still_allowed(raise, log, pins))) {
            plan.raises.push_back(std::move(raise));
        }
    }
    FramePacker packer{appender};
    for (const FloorRaise& raise : plan.raises) {
        SF_ASSERT(raise.to > raise.from);
        FloorChange change{raise.to, SF_TRY(find_key(log, raise.key)).held};
        change.left.subtract(raise.freed);
        SF_TRY(packer.add_entry(entry_name(Space::floor, raise.key), encode_floor_change(change)));
    }
    return packer.flush();
}

}  // namespace streamfile::detail
