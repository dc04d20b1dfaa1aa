#include "engine/replica/frame_check.hpp"

#include "engine/log/lookup.hpp"
#include "format/errors/try.hpp"

#include <algorithm>

namespace streamfile::detail {
namespace {

/// Retention punches out whole pages. Bad bytes with no such page among them are damage.
Result<bool> touches_empty_page(FrameWalk& walk) {
    for (Offset page = page_floor(walk.extent().begin); page < walk.extent().end;
         page = page + page_bytes) {
        if (SF_TRY(walk.reader().end_of_nonzero({page, page + page_bytes})) == page) return true;
    }
    return false;
}

/// Whether the catalog says that retention may have punched out all that is wrong in the last step
/// of the walk.
Result<bool> is_freed(Log& log, FrameWalk& walk, FrameWalk::Step step) {
    if (walk.extent().end > log.own_catalog().hole_limit()) return false;
    if (step == FrameWalk::Step::hole) return touches_empty_page(walk);
    const Frame& frame = walk.frame();
    if (frame.has_plain_body()) return log.own_catalog().has_dropped(frame);
    for (const auto& [key, ref] : frame.blocks) {
        if (ref.is_gap() || check_block(key, ref, SF_TRY(walk.reader().bytes(ref.extent())))) {
            continue;
        }
        if (ref.last() >= SF_TRY(find_key(log, key)).floor) return false;
    }
    return true;
}

/// Returns whether the last step of the walk went over a whole frame, and fails if it met damage.
Result<bool> is_whole(Log& log, FrameWalk& walk, FrameWalk::Step step) {
    if (step == FrameWalk::Step::frame && SF_TRY(walk.reader().check_body())) return true;
    if (SF_TRY(is_freed(log, walk, step))) return false;
    // Retention names a new checkpoint in the slots before it punches. So once that has stayed the
    // same across a look, the catalog knew of every hole that the look could have met.
    SF_TRY(log.catch_up());
    for (std::optional<Offset> checkpoint; checkpoint != log.slot().checkpoint;) {
        checkpoint = log.slot().checkpoint;
        if (SF_TRY(is_freed(log, walk, step))) return false;
        SF_TRY(log.catch_up());
    }
    return fail(ErrorCode::damaged, "{} is damaged between bytes {} and {}; repair it",
                log.path().native(), to_bytes(walk.extent().begin), to_bytes(walk.extent().end));
}

}  // namespace

Result<CheckedFrames> check_frames(Log& log, ChunkTee& bytes, Offset begin, const LogEnd& limit,
                                   std::uint64_t enough_bytes) {
    CheckedFrames checked;
    checked.end = limit;
    FrameWalk walk{bytes, log.header().salt, begin};
    // The frames of a wide commit follow a gate, and all have its time.
    bool is_in_series = false;
    for (std::uint64_t size_bytes = 0;;) {
        const FrameWalk::Step step = SF_TRY(walk.next(limit.offset));
        if (step == FrameWalk::Step::end) return checked;
        checked.has_holes |= !SF_TRY(is_whole(log, walk, step));
        if (step == FrameWalk::Step::hole) continue;
        const Frame& frame = walk.frame();
        if (frame.kind == FrameKind::data) {
            is_in_series = frame.is_gate() || (is_in_series && frame.time == checked.last);
            checked.has_commits = true;
            checked.last = frame.time;
            if (!checked.earliest || frame.time < checked.earliest) checked.earliest = frame.time;
        }
        size_bytes += walk.extent().size();
        if (size_bytes >= enough_bytes && !is_in_series && bytes.may_end_at(frame.end.offset)) {
            checked.end = frame.end;
            return checked;
        }
    }
}

}  // namespace streamfile::detail
