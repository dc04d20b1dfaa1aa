#include "engine/replica/shipper.hpp"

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

Result<void> Shipper::catch_up() {
    SF_TRY(log_->catch_up());
    if (log_->replacement() != Replacement::done) return {};
    return fail(ErrorCode::io, "{} was compacted while it was shipped", log_->path().native());
}

Result<std::uint64_t> Shipper::write_chunks(Extent extent, ReadFrom from, ChunkCodec& codec,
                                            Upload& upload) {
    File& file = log_->file();
    Buffer plain;
    Offset written{piece_header_bytes};
    for (Offset at = extent.begin; (at = file.skip_zeros(at)) < extent.end;) {
        plain.clear();
        const std::size_t size = std::min(extent.end - at, max_chunk_bytes);
        if (SF_TRY(file.read(at, {plain.extend(size), size}, from)) < size) {
            return fail(ErrorCode::damaged, "{} is truncated; repair it", log_->path().native());
        }
        const std::string_view chunk = codec.encode(at, plain.view());
        SF_TRY(upload.write(written, chunk));
        written = written + chunk.size();
        at = at + size;
    }
    return to_bytes(written);
}

Result<std::uint64_t> Shipper::ship_next(const Goal& goal) {
    const Offset begin = end();
    const auto closes_gap = [&](std::optional<Offset> past) { return past < goal.end.offset; };
    if (begin == goal.end.offset && (!gap_past_ || !closes_gap(gap_past_))) return 0;
    CheckedFrames frames = SF_TRY(check_frames(*log_, begin, goal.end, log_->tuning().piece_bytes));
    const bool is_at_goal = frames.end == goal.end;
    // A checkpoint that no commit follows adds nothing to restore, so it waits for the next one.
    if (is_at_goal && !gap_past_ && !frames.has_commits && !frames.has_holes) return 0;

    const std::unique_ptr<Upload> upload = SF_TRY(place_->upload(original_));
    ChunkCodec codec;
    PieceName piece{.extent = {begin, frames.end.offset},
                    .chain = frames.end.chain,
                    .link = link_to(last_ ? name_text(*last_) : name_text(generation_)),
                    .tag = static_cast<std::uint32_t>(SF_TRY(log_->environment().disk->random()))};
    piece.size_bytes = SF_TRY(write_chunks(piece.extent, frames.read_from, codec, *upload));

    // Holes never heal. So frames that are still whole now were whole when they were read.
    SF_TRY(catch_up());
    if (!frames.has_holes && log_->own_catalog().hole_limit() > begin) {
        frames.has_holes = SF_TRY(check_frames(*log_, begin, frames.end, max_number)).has_holes;
        SF_TRY(catch_up());
    }
    const Offset checkpoint = log_->slot().checkpoint;
    std::optional<Offset> gap_past = frames.has_holes ? checkpoint : gap_past_;
    const std::optional<Timestamp> last_commit = frames.last ? frames.last : last_commit_;
    if (gap_past && is_at_goal && closes_gap(gap_past)) {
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
                             frames.has_holes,      codec.checksum(),  last_.value_or(PieceName{})};
    SF_TRY(upload->write(Offset{0}, encode_piece_header(header, path)));
    if (!last_) SF_TRY(place_->make_folder(name_text(generation_), original_));
    SF_TRY(upload->finish(path));
    add(piece);
    gap_past_ = gap_past;
    last_commit_ = last_commit;
    return piece.size_bytes;
}

}  // namespace streamfile::detail
