#include "engine/log/frame_reader.hpp"

#include "format/bytes/checksum.hpp"
#include "format/errors/try.hpp"

namespace streamfile::detail {
namespace {

constexpr std::size_t max_ahead_bytes = std::size_t{256} << 10;

}  // namespace

std::optional<std::string_view> ReadBuffer::held(Extent extent, ReadFrom from) const {
    if (from == ReadFrom::device && source_ != ReadFrom::device) return std::nullopt;
    if (!Extent{start_, start_ + bytes_.size()}.contains(extent)) return std::nullopt;
    return bytes_.view().substr(extent.begin - start_, extent.size());
}

void ReadBuffer::forget() {
    bytes_.clear();
    start_ = {};
    if (bytes_.capacity() > 2 * max_ahead_bytes) bytes_ = {};
}

Result<std::string_view> ReadBuffer::read(Extent extent, Offset limit, ReadFrom from) {
    if (const auto bytes = held(extent, from)) return *bytes;
    const bool is_sequential = bytes_.size() > 0 && extent.begin > start_ &&
                               extent.begin <= start_ + bytes_.size() + page_bytes;
    ahead_bytes_ = is_sequential ? std::min(2 * ahead_bytes_, max_ahead_bytes) : page_bytes;
    Offset end = std::max(extent.end, std::min(extent.begin + ahead_bytes_, limit));
    if (extent.size() > max_ahead_bytes) {
        // The size may come from a damaged header, so allocate no more memory than the file could
        // fill.
        end = std::clamp(SF_TRY(file_.size()).end, extent.begin, end);
    }
    forget();
    const std::span into{bytes_.extend(end - extent.begin), end - extent.begin};
    bytes_.clear();
    const std::size_t size = SF_TRY(file_.read(extent.begin, into, from));
    start_ = extent.begin;
    source_ = from;
    bytes_.extend(std::min<std::uint64_t>(size, std::max(limit, start_) - start_));
    return std::string_view{into.data(), std::min<std::uint64_t>(size, extent.size())};
}

void FrameReader::forget() {
    headers_.forget();
    bodies_.forget();
}

Result<std::string_view> FrameReader::bytes(Extent extent, ReadFrom from) {
    if (const auto bytes = headers_.held(extent, from)) return *bytes;
    return bodies_.read(extent, limit_, from);
}

Result<std::string_view> FrameReader::read_prefix(Offset offset, ReadFrom from) {
    return headers_.read({offset, offset + frame_prefix_bytes}, limit_, from);
}

Result<bool> FrameReader::read_header(Offset offset, ReadFrom from) {
    if (SF_TRY(read_next_header(offset, from))) return true;
    return starts_with_link_ && SF_TRY(read_up_to(offset)) &&
           SF_TRY(read_next_header(offset, from));
}

Result<bool> FrameReader::read_next_header(Offset offset, ReadFrom from) {
    const std::string_view prefix = SF_TRY(read_prefix(offset, from));
    const std::optional<std::size_t> short_bytes = short_header_bound(prefix);
    starts_with_link_ = short_bytes.has_value();
    const auto size = short_bytes ? short_bytes : frame_header_size(prefix, offset, salt_);
    if (!size) return false;
    const auto header = SF_TRY(headers_.read({offset, offset + *size}, limit_, from));
    const bool is_sound = short_bytes ? before_ && before_->end.offset == offset &&
                                            decode_short_header(header, *before_, salt_, frame_)
                                      : decode_frame_header(header, offset, salt_, frame_);
    if (is_sound) before_ = Predecessor::of(frame_);
    return is_sound;
}

bool FrameReader::read_short_header() {
    if (!before_ ||
        !decode_short_header(headers_.held_from(before_->end.offset), *before_, salt_, frame_)) {
        return false;
    }
    before_ = Predecessor::of(frame_);
    return true;
}

Result<bool> FrameReader::read_up_to(Offset offset) {
    for (Offset at = page_floor(offset); at < offset && SF_TRY(find_header({at, offset}));) {
        do {
            at = frame_.end.offset;
        } while (at < offset && SF_TRY(read_next_header(at, ReadFrom::anywhere)));
        if (at == offset) return true;
    }
    return false;
}

Result<bool> FrameReader::check_body(ReadFrom from) {
    std::uint32_t contents = 0;
    if (frame_.has_plain_body()) {
        contents = fold_contents(contents, checksum(SF_TRY(bytes(frame_.body, from))));
    }
    for (const auto& [key, ref] : frame_.blocks) {
        if (ref.is_gap()) continue;
        const auto block_checksum = check_block(key, ref, SF_TRY(bytes(ref.extent(), from)));
        if (!block_checksum) return false;
        contents = fold_contents(contents, *block_checksum);
    }
    const Extent padding{frame_.body.end, frame_.end.offset};
    return contents == frame_.contents &&
           (padding.size() == 0 || SF_TRY(bytes(padding)).size() == padding.size());
}

Result<bool> FrameReader::find_header(Extent extent) {
    std::uint64_t step_bytes = page_bytes;
    for (Offset at = file_.skip_zeros(extent.begin); at < extent.end;) {
        const Offset end = std::min(page_floor(at + step_bytes), extent.end);
        const std::string_view piece =
            SF_TRY(bodies_.read({at, end + (frame_marker_bytes - 1)}, limit_, ReadFrom::anywhere));
        if (piece.size() < frame_marker_bytes) break;
        for (std::size_t seen = is_zero(piece) ? piece.size() : 0;;) {
            const auto marker = find_frame_marker(piece.substr(seen), at + seen, salt_);
            if (!marker) break;
            if (SF_TRY(read_next_header(at + seen + *marker, ReadFrom::anywhere))) return true;
            seen += *marker + 1;
        }
        at = file_.skip_zeros(end);
        step_bytes = at == end ? std::min(2 * step_bytes, max_ahead_bytes) : page_bytes;
    }
    return false;
}

Result<Offset> FrameReader::end_of_nonzero(Extent extent) {
    while (extent.begin < extent.end) {
        const Offset start{to_bytes(extent.end) - std::min(extent.size(), max_ahead_bytes)};
        // Skip a piece that the file system knows to be all zeros, such as space that a writer has
        // allocated ahead.
        if (extent.size() <= page_bytes || file_.skip_zeros(start) < extent.end) {
            const std::string_view piece = SF_TRY(bytes({start, extent.end}));
            if (!is_zero(piece)) return start + (piece.find_last_not_of('\0') + 1);
        }
        extent.end = start;
    }
    return extent.begin;
}

Result<FrameWalk::Step> FrameWalk::next(Offset limit) {
    if (at_ >= limit) return Step::end;
    reader_.set_limit(limit);
    const bool is_sound =
        SF_TRY(reader_.read_header(at_)) || SF_TRY(reader_.read_header(at_, ReadFrom::device));
    const bool found = is_sound || SF_TRY(reader_.find_header({at_ + 1, limit}));
    before_ = at_;
    at_ = is_sound ? frame().end.offset : found ? frame().start.offset : limit;
    return is_sound ? Step::frame : Step::hole;
}

}  // namespace streamfile::detail
