#pragma once

#include "engine/log/pins.hpp"
#include "engine/retention/floor_raise.hpp"

#include <deque>
#include <unordered_set>

namespace streamfile::detail {

/// Decides what one rule frees of the keys that it is shown.
class RulePlanner {
public:
    /// `held_bytes` is the stored size of all keys under the rule, shown or not. `rule` and `pins`
    /// must outlive the planner.
    RulePlanner(Log& log, const Rule& rule, const Pins& pins, Timestamp now,
                std::uint64_t held_bytes)
        : log_(log), rule_(rule), pins_(pins), now_(now), held_bytes_(held_bytes) {}

    /// Whether the keys are at `max_bytes`, after what is planned so far.
    [[nodiscard]] bool is_at_limit() const {
        return held_bytes_ >= rule_.policy.max_bytes.value_or(max_number);
    }
    /// How much more must be freed for the keys to hold less than the target size, which is
    /// `max_bytes` less one of its `limit_shares`.
    [[nodiscard]] std::uint64_t bytes_over_target() const;
    /// False if the rule surely frees nothing now.
    [[nodiscard]] bool may_free() const {
        return rule_.policy.consumed || rule_.policy.max_age || is_at_limit();
    }

    /// Frees the key's records that are settled or expired, and makes the key one that
    /// `free_oldest` chooses from. A key that the rule does not cover, or that was added before, is
    /// ignored.
    Result<void> add(const KeyRow& row);
    /// Does `add`, but forgets the key if nothing of it is freed.
    Result<void> add_if_expired(const KeyRow& row);
    /// Notes that a block which ages from this time is waiting to expire.
    void expect_expiry(Timestamp aged_from);

    /// Frees blocks of the frames before `end`, in the order of the file, until the keys hold less
    /// than the target size. A key is skipped once a pin needs any record of its oldest block.
    ///
    /// With `has_newest`, the keys include those of the newest frame. Its commits may have been
    /// acknowledged only a moment ago, so its blocks are freed only while the keys hold `max_bytes`
    /// or more. The skipped keys count towards that only if `commit_waits` for room.
    Result<void> free_oldest(Offset end, bool has_newest, bool commit_waits);

    /// Returns a rise, which may be by nothing, for each key. Lowers `next_expiry` to the time at
    /// which to plan again because of `max_age`.
    std::vector<FloorRaise> take(std::optional<Timestamp>& next_expiry) &&;

private:
    struct Key {
        FloorRaiser raiser;
        /// The highest floor that `max_bytes` or `max_age` may set. It is no higher than the key's
        /// lowest pin, unless the policy has `discard_unread`.
        Sequence bound = 1;
    };

    /// Frees the blocks that are older than `age`, and notes when the next one expires.
    Result<void> free_expired(Key& key, std::chrono::milliseconds age);
    /// The time that the block ages from. If that is in the future, the clock was wrong at its
    /// commit, and the block is taken to be no younger than the next commit with a possible time.
    Result<Timestamp> aged_from(const BlockRef& block);

    Log& log_;
    const Rule& rule_;
    const Pins& pins_;
    Timestamp now_;
    std::uint64_t held_bytes_;
    std::deque<Key> keys_;
    std::unordered_set<std::string_view> names_;
    Offset newest_frame_{};
    std::optional<Timestamp> next_expiry_;
    /// The frames that `aged_from` has last found to be from the future, and the time of the frame
    /// after them.
    Extent future_frames_;
    Timestamp after_future_frames_;
};

}  // namespace streamfile::detail
