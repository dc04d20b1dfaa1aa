#pragma once

#include "engine/io/clock.hpp"

#include <array>
#include <cstdint>
#include <list>
#include <optional>
#include <unordered_map>

namespace streamfile::detail {

/// A hierarchical timer wheel with ticks of 1 ms. A timer fires at the first tick that is not
/// before its deadline, and those of one tick fire in the order they were scheduled. It owns no
/// thread and no clock, and takes about 16 bytes a timer.
class TimerWheel {
public:
    struct Timer {
        std::uint64_t tick = 0;
        std::uint64_t value = 0;

        bool operator==(const Timer&) const = default;
    };

    /// Ticks are counted from `origin`.
    explicit TimerWheel(Instant origin) : origin_(origin) {}

    /// O(1). No two timers that are waiting may have the same value.
    Timer schedule(Instant deadline, std::uint64_t value);
    /// O(1). The timer must be waiting. Its memory comes back when it would have fired.
    void cancel(Timer timer);
    /// The value of the next timer that is due. Empty time costs nothing to pass.
    std::optional<std::uint64_t> pop(Instant now);

    /// When `pop` next gives something, or earlier if that timer was cancelled.
    [[nodiscard]] Instant next_deadline() const;
    [[nodiscard]] std::size_t size() const { return size_; }

private:
    static constexpr unsigned slot_bits = 6;
    static constexpr unsigned slots_per_level = 1U << slot_bits;
    /// Enough for any `Instant`.
    static constexpr unsigned levels = 8;

    /// Timers lie side by side, because moving a slot down a level walks through all of them.
    struct Chunk {
        std::array<Timer, 62> timers;
        std::uint32_t begin = 0;
        std::uint32_t end = 0;
    };
    struct Slot {
        std::list<Chunk> chunks;
        std::uint64_t earliest_tick = 0;
    };
    struct SlotIndex {
        unsigned level = 0;
        unsigned slot = 0;
    };
    struct TimerHash {
        std::size_t operator()(const Timer& timer) const { return timer.value * 31 + timer.tick; }
    };

    void place(Timer timer);
    [[gnu::noinline]] void add_chunk(SlotIndex index, std::uint64_t tick);
    void remove_first_chunk(std::list<Chunk>& chunks);
    void cascade(SlotIndex index);
    Timer take_front(unsigned slot);
    bool forget_cancelled(Timer timer);
    [[nodiscard]] std::optional<SlotIndex> first_occupied() const;

    Instant origin_;
    /// A timer lies on the level of the highest digit in which its tick differs from this.
    std::uint64_t current_tick_ = 0;
    std::size_t size_ = 0;
    std::array<std::uint64_t, levels> occupied_{};
    std::array<std::array<Slot, slots_per_level>, levels> slots_;
    /// Used before new ones. No more are kept than moving a slot down a level may need.
    std::list<Chunk> spare_chunks_;
    std::unordered_map<Timer, std::size_t, TimerHash> cancelled_;
};

}  // namespace streamfile::detail
