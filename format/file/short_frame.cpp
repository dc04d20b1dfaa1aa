#include "format/file/short_frame.hpp"

#include "format/bytes/checksum.hpp"
#include "format/text/name.hpp"

namespace streamfile::detail {
namespace {

/// The checksum covers the fields after the link. Its seed adds what they leave out.
std::uint64_t short_checksum(std::string_view fields, const Frame& frame, std::uint64_t salt) {
    const std::uint64_t ties = std::uint64_t{frame.start.chain} << 32 | frame.contents;
    const std::uint64_t place = to_bytes(frame.start.offset) + frame.blocks[0].ref.size_bytes;
    return checksum(fields, salt ^ ties ^ (place * 0x9E3779B97F4A7C15));
}

}  // namespace

bool can_be_short(const Frame& frame, const Predecessor& before) {
    if (frame.blocks.size() != 1 || !frame.entries.empty()) return false;
    const BlockRef& ref = frame.blocks[0].ref;
    return frame.start == before.end && frame.synced == before.synced && frame.epoch == 0 &&
           !frame.padded && ref.count == 1 && !ref.is_gap() && ref.latest == frame.time &&
           ref.ahead_ns == 0;
}

void encode_short_header(Frame& frame, const Predecessor& before, std::uint64_t salt, Buffer& out) {
    SF_ASSERT(can_be_short(frame, before));
    const auto& [key, ref] = frame.blocks[0];
    out.clear();
    out.extend(frame_marker_bytes);
    out.string(key);
    out.varint(ref.first);
    out.varint(zigzag(time_bits(ref.latest) - time_bits(before.time)));
    frame.checksum = short_checksum(out.view().substr(frame_marker_bytes), frame, salt);
    const std::uint32_t link = link_of(frame.checksum);
    std::memcpy(out.data(), &link, sizeof link);
    frame.lay_out(out.size());
}

std::optional<std::size_t> short_header_bound(std::string_view prefix) {
    Parser parser{prefix};
    parser.require(is_link(parser.fixed<std::uint32_t>()));
    const std::uint64_t key_bytes = parser.number(limits::key_bytes);
    if (!parser.ok()) return std::nullopt;
    return frame_marker_bytes + key_bytes + 3 * max_varint_bytes + lone_block_prefix_bytes;
}

bool decode_short_header(std::string_view bytes, const Predecessor& before, std::uint64_t salt,
                         Frame& frame) {
    frame.reset(FrameKind::data, before.end, before.synced);
    Parser parser{bytes};
    const auto link = parser.fixed<std::uint32_t>();
    auto& [key, ref] = frame.blocks.emplace_back();
    key = parser.string();
    ref.first = parser.number(max_number - 1);
    ref.count = 1;
    ref.latest = time_from_bits(time_bits(before.time) + unzigzag(parser.varint()));
    const std::optional<LoneBlock> block = peek_lone_block(parser.rest());
    if (!block || !is_name(key) || ref.first == 0 || before.end.totals.sequences >= max_number) {
        return false;
    }
    ref.size_bytes = block->size_bytes;
    frame.time = ref.latest;
    frame.contents = fold_contents(0, block->checksum);
    const std::string_view header = bytes.substr(0, bytes.size() - parser.rest().size());
    frame.checksum = short_checksum(header.substr(frame_marker_bytes), frame, salt);
    frame.lay_out(header.size());
    return link == link_of(frame.checksum);
}

}  // namespace streamfile::detail
