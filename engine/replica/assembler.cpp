#include "engine/replica/assembler.hpp"

#include "engine/copy/copier.hpp"
#include "engine/log/lookup.hpp"
#include "format/errors/try.hpp"

#include <algorithm>

namespace streamfile::detail {
namespace {

constexpr std::uint64_t write_behind_step_bytes = 8 * mib;
constexpr std::uint64_t write_behind_window_bytes = 512 * mib;

}  // namespace

Result<void> Assembler::create(Format format, const std::filesystem::path& local) {
    // The salt stays, because the frames' checksums depend on it. A file of format 1 is only a step
    // on the way, since it cannot hold timelines.
    FileHeader header{.format = format, .id = generation_.timeline, .salt = generation_.salt};
    if (format != Format::one) header.id = SF_TRY(new_header(*environment_.disk)).id;
    file_.emplace(environment_,
                  format == Format::one ? path_.native() + ".streamfile-format1" : path_.native(),
                  CopyRole::separate);
    return file_->create(header, local);
}

Result<PieceState> Assembler::add(const PieceName& piece, const std::filesystem::path& local) {
    const auto opened = environment_.disk->open(local, {.read_only = true});
    if (!opened && opened.error().code == ErrorCode::not_found) return PieceState::missing;
    File& from = *SF_TRY(opened);
    if (SF_TRY(from.size()).end != Offset{piece.size_bytes}) return PieceState::cut;
    const PieceState state = SF_TRY(copy_piece(from, piece, local));
    return is_unreadable_ ? PieceState::unreadable : state;
}

std::size_t Assembler::read(File& from, Offset offset, std::span<char> into) {
    const Result<std::size_t> size_bytes = from.read(offset, into, ReadFrom::anywhere);
    is_unreadable_ |= !size_bytes;
    return size_bytes.value_or(0);
}

Result<PieceState> Assembler::copy_piece(File& from, const PieceName& piece,
                                         const std::filesystem::path& local) {
    std::string bytes(piece_header_bytes, '\0');
    bytes.resize(read(from, Offset{0}, bytes));
    const std::string path = name_text(generation_, piece);
    const Result<PieceHeader> header = decode_piece_header(bytes, path);
    if (!header && header.error().code == ErrorCode::damaged) return PieceState::changed;
    if (!header) return fail(header.error().code, "the piece {} {}", path, header.error().message);

    if (!file_) SF_TRY(create(header->format, local));
    if (!SF_TRY(copy_chunks(from, piece, *header))) return PieceState::changed;
    last_ = piece;
    end_ = {piece.extent.end, piece.chain, header->totals};
    checkpoints_.push_back(header->checkpoint);
    if (header->has_holes) needed_checkpoint_ = std::max(needed_checkpoint_, header->checkpoint);
    return PieceState::listed;
}

Result<bool> Assembler::copy_chunks(File& from, const PieceName& piece, const PieceHeader& header) {
    ChunkCodec codec;
    Extent left = piece.extent;
    const std::span buffer{chunk_.place({}, chunk_header_bytes + max_chunk_bytes),
                           chunk_header_bytes + max_chunk_bytes};
    for (Offset at{piece_header_bytes}; at < Offset{piece.size_bytes};) {
        const std::size_t head_bytes = read(from, at, buffer.first(chunk_header_bytes));
        const auto chunk = decode_chunk_header({buffer.data(), head_bytes}, left);
        if (!chunk) return false;
        const std::span stored = buffer.subspan(head_bytes, chunk->stored_bytes);
        if (read(from, at + head_bytes, stored) < stored.size()) return false;
        const auto plain = codec.decode(*chunk, {buffer.data(), head_bytes + stored.size()});
        if (!plain) return false;
        SF_TRY(file_->file().write(chunk->extent.begin, *plain));
        // The device then works while the next chunks are read, and the same memory is used again.
        if (chunk->extent.end >= written_behind_ + write_behind_step_bytes) {
            written_behind_ = page_floor(chunk->extent.end);
            const Offset begin{excess(to_bytes(written_behind_), write_behind_window_bytes)};
            file_->file().write_behind({begin, written_behind_});
        }
        left.begin = chunk->extent.end;
        at = at + head_bytes + stored.size();
    }
    return codec.checksum() == header.chunks_checksum;
}

tl::unexpected<Error> Assembler::does_not_fit() const {
    return fail(ErrorCode::damaged, "the pieces up to {} do not add up to a whole file",
                name_text(generation_, last_));
}

Result<std::pair<LogEnd, Timestamp>> Assembler::find_end(Timestamp time) {
    if (time >= last_.last) return std::pair{end_, last_.last};
    std::optional<std::pair<LogEnd, Timestamp>> found;
    FrameWalk walk{file_->file(), generation_.salt, last_.extent.begin};
    while (SF_TRY(walk.next(end_.offset)) == FrameWalk::Step::frame) {
        const Frame& frame = walk.frame();
        if (frame.time && *frame.time <= time) found = {frame.end, *frame.time};
    }
    if (!found || found->first.offset > end_.offset) return does_not_fit();
    return *found;
}

Result<void> Assembler::write_slots(const LogEnd& end) {
    if (needed_checkpoint_ >= end.offset) return does_not_fit();
    Slot slot{.synced = end};
    for (const Offset checkpoint : checkpoints_) {
        if (checkpoint < end.offset) slot.checkpoint = std::max(slot.checkpoint, checkpoint);
    }
    for (; slot.generation < slot_offsets.size(); ++slot.generation) {
        SF_TRY(file_->file().write(slot.offset(), encode_slot(file_->header(), slot)));
    }
    SF_TRY(file_->file().truncate(end.offset));
    return {};
}

Result<Timestamp> Assembler::finish(Timestamp time, const Progress& progress) {
    SF_ASSERT(file_.has_value());
    const auto [end, moment] = SF_TRY(find_end(time));
    SF_TRY(write_slots(end));
    const auto live = SF_TRY(LiveLog::open(file_->temporary(), {.read_only = true}, environment_));
    Log& source = *live->current();
    if (source.own_catalog().end() != end || source.own_catalog().has_met_damage()) {
        return does_not_fit();
    }
    if (file_->header().format == Format::one) {
        SF_TRY(write_copy(*live, restoring_to(path_), progress));
        return moment;
    }
    SF_TRY(complete_keys(source));
    SF_TRY(file_->begin_writing());
    SF_TRY(end_timeline(source, generation_.timeline, file_->packer()));
    SF_TRY(file_->finish());
    SF_TRY(file_->install());
    return moment;
}

}  // namespace streamfile::detail
