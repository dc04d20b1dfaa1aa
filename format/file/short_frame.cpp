#include "format/file/short_frame.hpp"

#include "format/bytes/checksum.hpp"
#include "format/text/name.hpp"

namespace streamfile::detail {
namespace {

/// Fills in all of a short frame but what depends on its block's bytes. Returns its block.
BlockRef& start_short_frame(const Predecessor& before, std::string_view key, Sequence sequence,
                            Timestamp time, Frame& frame) {
    frame.reset(FrameKind::data, before.end, before.synced);
    frame.time = time;
    FrameBlock& block = frame.blocks.emplace_back();
    block.key = key;
    block.ref.first = sequence;
    block.ref.count = 1;
    block.ref.latest = time;
    return block.ref;
}

/// Fills in the rest, once the block has its size. Returns the frame's link.
std::uint32_t finish_short_frame(std::string_view header, std::uint64_t block_checksum,
                                 std::uint64_t salt, Frame& frame) {
    frame.contents = fold_contents(0, block_checksum);
    // The checksum covers the fields after the link. Its seed adds what they leave out.
    const std::uint64_t ties = std::uint64_t{frame.start.chain} << 32 | frame.contents;
    const std::uint64_t place = to_bytes(frame.start.offset) + frame.blocks[0].ref.size_bytes;
    frame.checksum =
        checksum(header.substr(frame_marker_bytes), salt ^ ties ^ (place * 0x9E3779B97F4A7C15));
    frame.lay_out(header.size());
    return link_of(frame.checksum);
}

}  // namespace

[[gnu::flatten]] void encode_short_frame(const Record& record, Sequence sequence, Timestamp time,
                                         const Predecessor& before, std::uint64_t salt,
                                         Frame& frame, Buffer& out) {
    BlockRef& ref = start_short_frame(before, record.key, sequence, time, frame);
    out.clear();
    out.extend(frame_marker_bytes);
    out.string(record.key);
    out.varint(sequence);
    out.varint(zigzag(time_bits(time) - time_bits(before.time)));
    const std::size_t header_bytes = out.size();
    const std::uint64_t block_checksum = encode_lone_block(record, ref, out);
    const std::uint32_t link =
        finish_short_frame(out.view().substr(0, header_bytes), block_checksum, salt, frame);
    std::memcpy(out.data(), &link, sizeof link);
}

std::optional<std::size_t> short_header_bound(std::string_view prefix) {
    Parser parser{prefix};
    parser.require(is_link(parser.fixed<std::uint32_t>()));
    const std::uint64_t key_bytes = parser.number(limits::key_bytes);
    if (!parser.ok()) return std::nullopt;
    return frame_marker_bytes + key_bytes + 3 * max_varint_bytes + lone_block_prefix_bytes;
}

[[gnu::flatten]] bool decode_short_header(std::string_view bytes, const Predecessor& before,
                                          std::uint64_t salt, Frame& frame) {
    Parser parser{bytes};
    const auto link = parser.fixed<std::uint32_t>();
    if (!is_link(link)) return false;
    const std::string_view key = parser.string();
    const Sequence sequence = parser.number(max_number - 1);
    const Timestamp time = time_from_bits(time_bits(before.time) + unzigzag(parser.varint()));
    const std::optional<LoneBlock> block = peek_lone_block(parser.rest());
    if (!block || !is_name(key) || sequence == 0 || before.end.totals.sequences >= max_number) {
        return false;
    }
    start_short_frame(before, key, sequence, time, frame).size_bytes = block->size_bytes;
    const std::string_view header = bytes.substr(0, bytes.size() - parser.rest().size());
    return link == finish_short_frame(header, block->checksum, salt, frame);
}

}  // namespace streamfile::detail
