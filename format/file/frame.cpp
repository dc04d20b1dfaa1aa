#include "format/file/frame.hpp"

#include "format/bytes/checksum.hpp"
#include "format/errors/assert.hpp"
#include "format/text/name.hpp"

namespace streamfile::detail {
namespace {

/// The size of the marker and the checksum that start a frame's header. The checksum covers the
/// rest of the header.
constexpr std::size_t unchecked_bytes = frame_marker_bytes + sizeof(std::uint64_t);
constexpr std::size_t max_fields_bytes = 2 * limits::commit_bytes;
constexpr std::uint8_t kind_mask = 3;
constexpr std::uint8_t is_padded = 4;
constexpr std::uint8_t has_epoch = 8;
constexpr std::uint8_t has_time = 16;

/// In a frame with a time, the low bits of a block's count say which optional fields follow.
namespace block_flags {
constexpr std::uint64_t has_step = 1;
constexpr std::uint64_t is_ahead = 2;
constexpr unsigned bits = 2;
}  // namespace block_flags

/// Returns the four bytes that a frame at `offset` starts with. The marker is odd, so zeros never
/// match it. It depends on the salt and the offset, so a producer cannot make bytes in a payload
/// look like the start of a frame.
std::uint32_t marker_at(Offset offset, std::uint64_t salt) {
    return static_cast<std::uint32_t>(((to_bytes(offset) ^ salt) * 0x9E3779B97F4A7C15) >> 32) | 1;
}

std::uint64_t header_checksum(std::string_view header, Offset offset, std::uint64_t salt) {
    return checksum(header.substr(unchecked_bytes), salt ^ to_bytes(offset));
}

void encode_frame_block(const FrameBlock& block, std::optional<Timestamp> time, Buffer& out) {
    const BlockRef& ref = block.ref;
    out.string(block.key);
    out.varint(ref.first);
    if (!time) {
        out.varint(ref.count);
        out.varint(ref.size_bytes);
        out.fixed(time_bits(ref.latest));
        return;
    }
    const std::uint64_t step = time_bits(ref.latest) - time_bits(*time);
    out.varint(ref.count << block_flags::bits | (step != 0 ? block_flags::has_step : 0) |
               (ref.ahead_ns != 0 ? block_flags::is_ahead : 0));
    out.varint(ref.size_bytes);
    if (step != 0) out.varint(zigzag(step));
    if (ref.ahead_ns != 0) out.varint(ref.ahead_ns);
}

void encode_fields(const Frame& frame, Buffer& out) {
    SF_ASSERT(frame.kind == FrameKind::data || frame.blocks.empty());
    SF_ASSERT(frame.has_plain_body() || frame.body_bytes == 0);
    SF_ASSERT(frame.kind == FrameKind::table || frame.table.empty());
    out.fixed(static_cast<std::uint8_t>(
        static_cast<std::uint8_t>(frame.kind) | (frame.padded ? is_padded : 0) |
        (frame.epoch != 0 ? has_epoch : 0) | (frame.time ? has_time : 0)));
    out.fixed(frame.start.chain);
    out.fixed(frame.contents);
    if (frame.epoch != 0) out.fixed(frame.epoch);
    if (frame.time) out.fixed(time_bits(*frame.time));
    out.varint(frame.start.offset - frame.synced);
    out.varint(frame.start.totals.sequences);
    out.varint(frame.start.totals.entries);
    switch (frame.kind) {
        case FrameKind::data:
            out.varint(frame.blocks.size());
            for (const FrameBlock& block : frame.blocks) encode_frame_block(block, frame.time, out);
            break;
        case FrameKind::index:
            out.fixed(frame.body_bytes);
            break;
        case FrameKind::table:
            out.string(frame.table);
            break;
        case FrameKind::pages:
            out.fixed(frame.body_bytes);
            out.varint(to_bytes(frame.run));
            break;
    }
    for (const Entry& entry : frame.entries) {
        out.string(entry.name);
        out.varint(entry.value ? entry.value->size() + 1 : 0);
        out.bytes(entry.value.value_or(""));
    }
}

void decode_blocks(Parser& parser, Frame& frame) {
    std::uint64_t sequences = frame.start.totals.sequences;
    for (std::uint64_t left = parser.varint(); left > 0 && parser.ok(); --left) {
        auto& [key, ref] = frame.blocks.emplace_back();
        key = parser.string();
        ref.first = parser.number();
        const std::uint64_t count = parser.varint();
        ref.count = frame.time ? count >> block_flags::bits : count;
        ref.size_bytes = static_cast<std::uint32_t>(parser.number(max_block_bytes));
        if (frame.time) {
            const std::uint64_t step = (count & block_flags::has_step) != 0 ? parser.varint() : 0;
            ref.latest = time_from_bits(time_bits(*frame.time) + unzigzag(step));
            if ((count & block_flags::is_ahead) != 0) ref.ahead_ns = parser.varint();
        } else {
            ref.latest = time_from_bits(parser.fixed<std::uint64_t>());
        }
        parser.require(ref.count <= max_number - std::max(ref.first, sequences));
        parser.require(is_name(key) && ref.first > 0 && ref.count > 0);
        sequences += ref.count;
    }
}

}  // namespace

void Frame::lay_out(std::size_t header_bytes) {
    end.totals = start.totals;
    body.begin = start.offset + header_bytes;
    body.end = body.begin + body_bytes;
    for (FrameBlock& block : blocks) {
        block.ref.frame = start.offset;
        block.ref.offset = body.end;
        body.end = body.end + block.ref.size_bytes;
        end.totals.sequences += block.ref.count;
    }
    if (kind == FrameKind::data) end.totals.entries += entries.size();
    end.offset = padded ? page_ceiling(body.end) : body.end;
    end.chain = static_cast<std::uint32_t>(checksum);
}

void Frame::stamp(Timestamp now) {
    time = now;
    for (FrameBlock& block : blocks) block.ref.age_from(now);
}

void Frame::reset(FrameKind new_kind, const LogEnd& new_start, Offset new_synced) {
    kind = new_kind;
    start = new_start;
    synced = new_synced;
    epoch = contents = body_bytes = 0;
    run = {};
    time.reset();
    padded = false;
    blocks.clear();
    entries.clear();
    table = {};
}

void encode_frame_header(Frame& frame, std::uint64_t salt, Buffer& out) {
    // The header's fields are preceded by their total size as a varint, and the length of that
    // varint is not known until they are encoded. So leave room for the longest possible prefix,
    // encode the fields, and then move them into place.
    out.clear();
    out.extend(frame_prefix_bytes);
    encode_fields(frame, out);
    const std::size_t fields_bytes = out.size() - frame_prefix_bytes;
    SF_ASSERT(unchecked_bytes + varint_size(fields_bytes) <= frame_prefix_bytes);
    std::memmove(out.data() + unchecked_bytes + varint_size(fields_bytes),
                 out.data() + frame_prefix_bytes, fields_bytes);
    out.clear();
    out.fixed(marker_at(frame.start.offset, salt));
    out.fixed(std::uint64_t{0});
    out.varint(fields_bytes);
    out.extend(fields_bytes);
    frame.checksum = header_checksum(out.view(), frame.start.offset, salt);
    std::memcpy(out.data() + frame_marker_bytes, &frame.checksum, sizeof frame.checksum);
    frame.lay_out(out.size());
}

std::optional<std::size_t> frame_header_size(std::string_view prefix, Offset offset,
                                             std::uint64_t salt) {
    Parser parser{prefix};
    parser.require(parser.fixed<std::uint32_t>() == marker_at(offset, salt));
    parser.fixed<std::uint64_t>();
    const std::uint64_t fields_bytes = parser.number(max_fields_bytes);
    if (!parser.ok()) return std::nullopt;
    return prefix.size() - parser.rest().size() + fields_bytes;
}

bool starts_frame(std::string_view prefix, std::uint64_t frame_checksum) {
    Parser parser{prefix};
    const auto first_word = parser.fixed<std::uint32_t>();
    if (is_link(first_word)) return first_word == link_of(frame_checksum);
    return parser.fixed<std::uint64_t>() == frame_checksum && parser.ok();
}

bool decode_frame_header(std::string_view bytes, Offset offset, std::uint64_t salt, Frame& frame) {
    Parser parser{bytes};
    parser.require(parser.fixed<std::uint32_t>() == marker_at(offset, salt));
    frame.checksum = parser.fixed<std::uint64_t>();
    const std::uint64_t fields_bytes = parser.varint();
    if (!parser.ok() || fields_bytes != parser.rest().size() ||
        frame.checksum != header_checksum(bytes, offset, salt)) {
        return false;
    }
    const auto flags = parser.fixed<std::uint8_t>();
    parser.require(flags < 2 * has_time);
    frame.reset(static_cast<FrameKind>(flags & kind_mask), {}, {});
    frame.padded = (flags & is_padded) != 0;
    frame.start.offset = offset;
    frame.start.chain = parser.fixed<std::uint32_t>();
    frame.contents = parser.fixed<std::uint32_t>();
    if ((flags & has_epoch) != 0) frame.epoch = parser.fixed<std::uint32_t>();
    if ((flags & has_time) != 0) frame.time = time_from_bits(parser.fixed<std::uint64_t>());
    frame.synced = Offset{to_bytes(offset) - parser.number(to_bytes(offset))};
    frame.start.totals = {parser.number(), parser.number()};
    if (frame.kind == FrameKind::data) decode_blocks(parser, frame);
    if (frame.has_plain_body()) {
        frame.body_bytes = parser.fixed<std::uint32_t>();
        parser.require(frame.body_bytes <= max_fields_bytes);
    }
    if (frame.kind == FrameKind::pages) frame.run = Offset{parser.number(to_bytes(offset))};
    if (frame.kind == FrameKind::table) frame.table = parser.string();
    while (!parser.empty()) {
        Entry& entry = frame.entries.emplace_back();
        entry.name = parser.string();
        if (const std::uint64_t size = parser.varint(); size > 0)
            entry.value = parser.bytes(size - 1);
        parser.require(!entry.name.empty());
    }
    frame.lay_out(bytes.size());
    return parser.ok();
}

std::optional<std::size_t> find_frame_marker(std::string_view bytes, Offset offset,
                                             std::uint64_t salt) {
    for (std::size_t at = 0; at + frame_marker_bytes <= bytes.size(); ++at) {
        std::uint32_t word = 0;
        std::memcpy(&word, bytes.data() + at, sizeof word);
        if (word == marker_at(offset + at, salt)) return at;
    }
    return std::nullopt;
}

}  // namespace streamfile::detail
