#include "engine/retention/oldest_frames.hpp"

#include "engine/log/lookup.hpp"

namespace streamfile::detail {
namespace {

/// A walk looks at no more blocks and frames than this for each key that a step may have.
constexpr std::size_t looks_per_key = 16;

struct SeenKey {
    KeyRow row;
    /// The blocks that end before this sequence can be freed.
    Sequence bound = 0;
    bool is_listed = false;

    [[nodiscard]] bool can_free(const BlockRef& block) const {
        return block.last() >= row.floor && block.last() < bound;
    }
    friend std::string_view name_of(const SeenKey& key) { return key.row.key; }
};

Result<SeenKey*> see(KeyTable<SeenKey>& seen, Log& log, std::string_view key, const Pins& pins,
                     std::size_t& lookups) {
    if (SeenKey* found = seen.find(key)) return found;
    if (log.inspect([&](const Catalog& catalog) { return !catalog.keys().find(key); })) ++lookups;
    KeyRow row = SF_TRY(find_key(log, key));
    const std::optional<Pin> pin = SF_TRY(pins.lowest(key));
    Sequence bound = pin ? std::min(row.next, pin->sequence) : row.next;
    if (row.is_exempt()) bound = 0;
    return &seen.add({std::move(row), bound});
}

Timestamp oldest_time(const Frame& frame) {
    Timestamp oldest = Timestamp::max();
    for (const FrameBlock& block : frame.blocks) oldest = std::min(oldest, block.ref.aged_from());
    return oldest;
}

}  // namespace

Result<OldestFrames> find_oldest_frames(Log& log, const OldestFramesSearch& search) {
    OldestFrames found;
    // The end is read before any row, so that each row knows of all blocks that the walk meets.
    const Offset log_end = log.end();
    const std::size_t step_keys = log.tuning().retention_step_keys;
    FrameWalk walk{log.file(), log.header().salt, std::min(search.from, log_end)};
    KeyTable<SeenKey> seen;
    std::size_t lookups = 0;
    std::uint64_t freeable_bytes = 0;
    for (std::size_t looks = 0;; ++looks) {
        found.end = walk.extent().end;
        const FrameWalk::Step step = SF_TRY(walk.next(log_end));
        found.reaches_log_end = step == FrameWalk::Step::end;
        if (found.reaches_log_end) return found;

        const bool has_blocks = step == FrameWalk::Step::frame && !walk.frame().blocks.empty();
        if (has_blocks && freeable_bytes >= search.wanted_bytes &&
            oldest_time(walk.frame()) >= search.expired_before) {
            found.next_time = oldest_time(walk.frame());
            return found;
        }
        const bool has_enough_keys =
            seen.size() >= step_keys || lookups >= log.tuning().retention_step_lookups;
        found.is_cut_short = looks >= looks_per_key * step_keys || (has_blocks && has_enough_keys);
        if (found.is_cut_short) return found;
        if (!has_blocks) continue;

        for (const auto& [name, ref] : walk.frame().blocks) {
            ++looks;
            SeenKey& key = *SF_TRY(see(seen, log, name, search.pins, lookups));
            if (!key.can_free(ref)) continue;
            Holdings share;
            share.add(name, ref);
            freeable_bytes += share.stored_bytes;
            if (!std::exchange(key.is_listed, true)) found.keys.push_back(key.row);
        }
    }
}

}  // namespace streamfile::detail
