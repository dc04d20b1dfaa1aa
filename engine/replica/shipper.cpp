#include "engine/replica/shipper.hpp"

#include "engine/replica/chunk_tee.hpp"
#include "engine/replica/frame_check.hpp"
#include "format/errors/try.hpp"

#include <algorithm>

namespace streamfile::detail {

Result<bool> Shipper::resume(const Generation::Piece& last, const Goal& goal) {
    const Offset end = last.name.extent.end;
    LogEnd found = goal.end;
    if (end < found.offset) {
        FrameReader reader{log_->file(), generation_.salt};
        if (SF_TRY(reader.read_header(end))) found = reader.frame().start;
    }
    if (found.offset != end || found.chain != last.name.chain) return false;
    for (const Generation::Piece* piece : chain_to(last)) add(piece->name);
    gap_past_ = log_->slot().checkpoint;
    if (last.name.has_moments()) gap_past_.reset();
    return true;
}

void Shipper::add(const PieceName& piece) {
    if (newest_) {
        ++later_pieces_;
        later_bytes_ += piece.extent.size();
    }
    last_ = piece;
    if (piece.has_moments()) newest_ = piece;
}

Result<std::uint64_t> Shipper::ship_next(const Goal& goal) {
    if (end() == goal.end.offset && !(gap_past_ && gap_past_ < goal.end.offset)) return 0;
    Result<std::uint64_t> shipped = ship_from(ReadFrom::anywhere, goal);
    // Bad bytes are read again from the device before they are called damage.
    if (shipped || shipped.error().code != ErrorCode::damaged) return shipped;
    return ship_from(ReadFrom::device, goal);
}

Result<std::uint64_t> Shipper::ship_from(ReadFrom from, const Goal& goal) {
    const Offset begin = end();
    const std::unique_ptr<Upload> upload = SF_TRY(place_->upload(original_));
    ChunkTee tee{log_->file(), {begin, goal.end.offset}, from, *upload};
    const CheckedFrames frames =
        SF_TRY(check_frames(*log_, tee, begin, goal.end, log_->tuning().piece_bytes));
    const bool is_at_goal = frames.end == goal.end;
    // A checkpoint that no commit follows adds nothing to restore, so it waits for the next one.
    if (is_at_goal && !gap_past_ && !frames.has_commits && !frames.has_holes) return 0;
    PieceName piece{.extent = {begin, frames.end.offset},
                    .chain = frames.end.chain,
                    .link = link_to(last_ ? name_text(*last_) : name_text(generation_)),
                    .tag = static_cast<std::uint32_t>(SF_TRY(log_->environment().disk->random())),
                    .size_bytes = SF_TRY(tee.finish(frames.end.offset))};

    // The slots now name a checkpoint that makes safe all the holes that were read. But compaction
    // punches holes too, in the file that it has replaced.
    SF_TRY(log_->catch_up());
    if (log_->replacement() == Replacement::done) {
        return fail(ErrorCode::io, "{} was compacted while it was shipped", log_->path().native());
    }
    const Offset checkpoint = log_->slot().checkpoint;
    std::optional<Offset> gap_past = frames.has_holes ? checkpoint : gap_past_;
    const std::optional<Timestamp> last_commit = frames.last ? frames.last : last_commit_;
    if (gap_past && is_at_goal && gap_past < goal.end.offset) {
        gap_past.reset();
        piece.moments = Moments::after_gap;
        piece.first = piece.last = last_commit.value_or(goal.time);
    } else if (!gap_past && frames.has_commits) {
        piece.moments = Moments::all;
        piece.first = frames.earliest.value_or(goal.time);
        piece.last = frames.last.value_or(goal.time);
    }

    const std::string path = name_text(generation_, piece);
    const PieceHeader header{log_->header().format, frames.end.totals, checkpoint,
                             frames.has_holes,      tee.checksum(),    last_.value_or(PieceName{})};
    SF_TRY(upload->write(Offset{0}, encode_piece_header(header, path)));
    if (!last_) SF_TRY(place_->make_folder(name_text(generation_), original_));
    SF_TRY(upload->finish(path));
    add(piece);
    gap_past_ = gap_past;
    last_commit_ = last_commit;
    return piece.size_bytes;
}

}  // namespace streamfile::detail
