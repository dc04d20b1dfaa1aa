#include "runtime/timers/timer_wheel.hpp"

#include "format/errors/assert.hpp"

#include <algorithm>
#include <bit>

namespace streamfile::detail {

using std::chrono::milliseconds;

void TimerWheel::schedule(Instant deadline, std::uint64_t value) {
    const auto ticks = std::chrono::ceil<milliseconds>(std::max(deadline, origin_) - origin_);
    place({std::max(static_cast<std::uint64_t>(ticks.count()), current_tick_), value});
}

std::optional<std::uint64_t> TimerWheel::pop(Instant now) {
    const auto ticks = std::chrono::floor<milliseconds>(std::max(now, origin_) - origin_);
    const auto now_tick = static_cast<std::uint64_t>(ticks.count());
    while (const auto index = first_occupied()) {
        const std::uint64_t earliest_tick = buckets_[index->level][index->bucket].earliest_tick;
        if (earliest_tick > now_tick) break;
        SF_ASSERT(earliest_tick >= current_tick_);
        current_tick_ = earliest_tick;
        if (index->level == 0) return take_front(index->bucket).value;
        cascade(*index);
    }
    return std::nullopt;
}

Instant TimerWheel::next_deadline() const {
    const auto index = first_occupied();
    if (!index) return Instant::max();
    const milliseconds ticks{buckets_[index->level][index->bucket].earliest_tick};
    const auto room = std::chrono::floor<milliseconds>(Instant::max() - origin_);
    return ticks > room ? Instant::max() : origin_ + ticks;
}

inline void TimerWheel::place(Timer timer) {
    SF_ASSERT(timer.tick >= current_tick_);
    const auto level =
        static_cast<unsigned>(std::bit_width((timer.tick ^ current_tick_) | 1) - 1) / bucket_bits;
    SF_ASSERT(level < levels);
    const auto index =
        static_cast<unsigned>(timer.tick >> (level * bucket_bits)) % buckets_per_level;
    Bucket& bucket = buckets_[level][index];
    if (bucket.chunks.empty() || bucket.chunks.back().end == bucket.chunks.back().timers.size()) {
        add_chunk({level, index}, timer.tick);
    }
    bucket.earliest_tick = std::min(bucket.earliest_tick, timer.tick);
    Chunk& chunk = bucket.chunks.back();
    chunk.timers[chunk.end++] = timer;
}

void TimerWheel::add_chunk(BucketIndex index, std::uint64_t tick) {
    if (spare_chunks_.empty()) spare_chunks_.emplace_back();
    Bucket& bucket = buckets_[index.level][index.bucket];
    if (bucket.chunks.empty()) bucket.earliest_tick = tick;
    bucket.chunks.splice(bucket.chunks.end(), spare_chunks_, spare_chunks_.begin());
    occupied_[index.level] |= std::uint64_t{1} << index.bucket;
}

void TimerWheel::remove_first_chunk(std::list<Chunk>& chunks) {
    if (spare_chunks_.size() == buckets_per_level) return chunks.pop_front();
    chunks.front().begin = chunks.front().end = 0;
    spare_chunks_.splice(spare_chunks_.begin(), chunks, chunks.begin());
}

void TimerWheel::cascade(BucketIndex index) {
    occupied_[index.level] &= ~(std::uint64_t{1} << index.bucket);
    for (auto& chunks = buckets_[index.level][index.bucket].chunks; !chunks.empty();
         remove_first_chunk(chunks)) {
        const Chunk& chunk = chunks.front();
        for (std::uint32_t at = chunk.begin; at < chunk.end; ++at) place(chunk.timers[at]);
    }
}

TimerWheel::Timer TimerWheel::take_front(unsigned bucket) {
    auto& chunks = buckets_[0][bucket].chunks;
    Chunk& chunk = chunks.front();
    SF_ASSERT(chunk.begin < chunk.end);
    const Timer timer = chunk.timers[chunk.begin++];
    if (chunk.begin == chunk.end) remove_first_chunk(chunks);
    if (chunks.empty()) occupied_[0] &= ~(std::uint64_t{1} << bucket);
    return timer;
}

std::optional<TimerWheel::BucketIndex> TimerWheel::first_occupied() const {
    for (unsigned level = 0; level < levels; ++level) {
        if (occupied_[level] != 0) {
            return BucketIndex{level, static_cast<unsigned>(std::countr_zero(occupied_[level]))};
        }
    }
    return std::nullopt;
}

}  // namespace streamfile::detail
