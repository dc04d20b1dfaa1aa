#pragma once

#include "engine/io/clock.hpp"

#include <array>
#include <cstdint>
#include <list>
#include <optional>

namespace streamfile::detail {

/// A hierarchical timer wheel with ticks of 1 ms. A timer fires at the first tick that is not
/// before its deadline, and timers of the same tick fire in the order in which they were scheduled.
/// The wheel owns no thread and no clock, and takes about 16 bytes a timer. One thread at a time.
class TimerWheel {
public:
    /// Ticks are counted from `origin`.
    explicit TimerWheel(Instant origin) : origin_(origin) {}

    /// Starts a timer, in constant time. `pop` returns `value` once the timer is due.
    void schedule(Instant deadline, std::uint64_t value);
    /// Removes the earliest timer that is due, and returns its value. The cost does not depend on
    /// how many empty ticks have passed.
    std::optional<std::uint64_t> pop(Instant now);

    /// When the earliest timer is due, or `Instant::max()` if none waits.
    [[nodiscard]] Instant next_deadline() const;

private:
    static constexpr unsigned bucket_bits = 6;
    static constexpr unsigned buckets_per_level = 1U << bucket_bits;
    /// Each level stands for six bits of a tick's number. Eight levels make 48 bits, which is
    /// enough for any `Instant`.
    static constexpr unsigned levels = 8;

    struct Timer {
        std::uint64_t tick = 0;
        std::uint64_t value = 0;
    };
    /// An array of some of one bucket's timers. Buckets use arrays so that moving their timers to a
    /// lower level walks through contiguous memory.
    struct Chunk {
        std::array<Timer, 62> timers;
        std::uint32_t begin = 0;
        std::uint32_t end = 0;
    };
    struct Bucket {
        std::list<Chunk> chunks;
        std::uint64_t earliest_tick = 0;
    };
    struct BucketIndex {
        unsigned level = 0;
        unsigned bucket = 0;
    };

    void place(Timer timer);
    [[gnu::noinline]] void add_chunk(BucketIndex index, std::uint64_t tick);
    void remove_first_chunk(std::list<Chunk>& chunks);
    /// Moves all timers of a bucket to lower levels.
    void cascade(BucketIndex index);
    Timer take_front(unsigned bucket);
    [[nodiscard]] std::optional<BucketIndex> first_occupied() const;

    Instant origin_;
    /// The tick that the wheel has advanced to. Think of a tick as a number with one digit of
    /// `bucket_bits` bits for each level. A timer lies on the level of the highest digit in which
    /// its own tick differs from `current_tick_`.
    std::uint64_t current_tick_ = 0;
    /// For each level, one bit for each bucket that holds timers.
    std::array<std::uint64_t, levels> occupied_{};
    std::array<std::array<Bucket, buckets_per_level>, levels> buckets_;
    /// Empty chunks, kept for reuse. At most `buckets_per_level` are kept.
    std::list<Chunk> spare_chunks_;
};

}  // namespace streamfile::detail
