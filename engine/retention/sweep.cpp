#include "engine/retention/sweep.hpp"

#include "engine/io/freeing.hpp"
#include "engine/io/held_claim.hpp"
#include "engine/log/lookup.hpp"
#include "engine/write/checkpoint.hpp"
#include "engine/write/frame_packer.hpp"
#include "format/errors/try.hpp"
#include "format/file/entry.hpp"

namespace streamfile::detail {
namespace {

/// Collects extents that are no longer needed, given in the order of the file, and joins them into
/// stretches of whole pages to punch out. If a stretch starts with pages that are already punched
/// out, those pages are left out of it.
class DeadPages {
public:
    explicit DeadPages(File& file) : file_(file) {}

    void add(Extent dead) {
        if (dead.begin != open_.end) {
            close();
            open_.begin = dead.begin;
        }
        open_.end = dead.end;
    }

    std::vector<Extent> take() && {
        close();
        return std::move(pages_);
    }

private:
    void close() {
        Extent pages{page_ceiling(open_.begin), page_floor(open_.end)};
        if (pages.begin < pages.end)
            pages.begin = std::max(pages.begin, page_floor(file_.skip_zeros(pages.begin)));
        if (pages.begin < pages.end) pages_.push_back(pages);
    }

    File& file_;
    Extent open_;
    std::vector<Extent> pages_;
};

/// Adds the parts of a frame that are no longer needed. Index frames are kept, since later runs
/// link to them. A frame's header is kept if any of its blocks is.
Result<void> add_dead_parts(const Frame& frame, Log& log, DeadPages& dead) {
    if (frame.has_plain_body() &&
        !log.inspect([&](const Catalog& catalog) { return catalog.has_dropped(frame); })) {
        return {};
    }
    const auto floor_of = [](const Catalog&, const KeyRow& row) { return row.floor; };
    std::vector<Extent> freed;
    for (const auto& [key, ref] : frame.blocks) {
        if (ref.last() < SF_TRY(look_at_key(log, key, floor_of))) freed.push_back(ref.extent());
    }
    if (freed.size() == frame.blocks.size()) freed = {{frame.start.offset, frame.end.offset}};
    for (const Extent extent : freed) dead.add(extent);
    return {};
}

Result<std::vector<Extent>> find_dead_pages(Log& log, std::span<const Extent> regions,
                                            Sweeping what, Offset hole_limit) {
    DeadPages dead{log.file()};
    for (const Extent region : regions) {
        FrameWalk walk{log.file(), log.header().salt, region.begin};
        while (true) {
            const FrameWalk::Step step = SF_TRY(walk.next(std::min(region.end, hole_limit)));
            if (step == FrameWalk::Step::end) break;
            // A stretch with no sound frame is not punched, because it may be a frame with a
            // damaged header, whose blocks are still sound.
            if (step == FrameWalk::Step::hole) continue;
            if (what == Sweeping::catalog && !walk.frame().blocks.empty()) continue;
            SF_TRY(add_dead_parts(walk.frame(), log, dead));
        }
    }
    return std::move(dead).take();
}

/// Stores a new hole limit and writes full checkpoints, so that opening the file needs no table or
/// entry from before that limit.
Result<void> move_hole_limit(Appender& appender, Offset hole_limit) {
    FramePacker packer{appender};
    SF_TRY(packer.add_entry(std::string{hole_limit_name}, encode_numbers({to_bytes(hole_limit)})));
    SF_TRY(packer.flush());
    // Write two checkpoints, so that one can be used if the other is damaged. The catalog cannot be
    // rebuilt from the earlier frames once the sweep has punched them out.
    SF_TRY(write_checkpoint(appender, Coverage::full));
    SF_TRY(write_checkpoint(appender, Coverage::full));
    SF_TRY(appender.log().sync());
    return appender.log().write_synced_mark(true);
}

}  // namespace

Result<std::optional<std::uint64_t>> sweep(Log& log, Writer& writer,
                                           std::span<const Extent> regions, Sweeping what,
                                           std::vector<Extent>& held_pages) {
    const auto claim = SF_TRY(
        HeldClaim::take(log.file(), Claim::freed_bytes, ClaimMode::exclusive, log.clock(), {}));
    if (!claim) return std::nullopt;
    // Sync the frames before looking for dead pages in them. No writer cuts off or replaces a
    // durable frame, so the pages that are found stay dead until they are punched.
    const std::uint64_t rewinds = log.rewinds();
    const Offset hole_limit = log.end();
    SF_TRY(log.sync_through(hole_limit));
    std::vector<Extent> pages = SF_TRY(find_dead_pages(log, regions, what, hole_limit));
    std::uint64_t dead_bytes = 0;
    for (const Extent stretch : pages) dead_bytes += stretch.size();
    if (dead_bytes <= 2 * log.inspect([](const Catalog& catalog) { return catalog.table_bytes(); }))
        return 0;

    // The spill and its sync are kept apart from the next step, so that commits can go in between.
    SF_TRY(writer.exclusively(spill_early));
    SF_TRY(log.sync_through(log.end()));
    SF_TRY(writer.exclusively([&](Appender& appender) -> Result<void> {
        if (&appender.log() == &log && log.rewinds() == rewinds)
            return move_hole_limit(appender, hole_limit);
        return fail(ErrorCode::conflict, "{} has changed while space was freed in it",
                    log.path().native());
    }));
    // The slots that point to the new checkpoints must be durable before any hole is punched.
    SF_TRY(log.sync());
    const std::uint64_t punched_bytes = SF_TRY(punch_unheld(log.file(), pages));
    held_pages.insert(held_pages.end(), pages.begin(), pages.end());
    return punched_bytes;
}

Result<std::uint64_t> sweep_held_pages(Log& log, std::vector<Extent>& held_pages) {
    if (held_pages.empty()) return 0;
    const auto claim = SF_TRY(
        HeldClaim::take(log.file(), Claim::freed_bytes, ClaimMode::exclusive, log.clock(), {}));
    return claim ? punch_unheld(log.file(), held_pages) : 0;
}

}  // namespace streamfile::detail
