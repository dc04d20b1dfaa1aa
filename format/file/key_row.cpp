#include "format/file/key_row.hpp"

#include "format/errors/assert.hpp"
#include "format/text/name.hpp"

namespace streamfile::detail {
namespace {

namespace row_flags {
constexpr std::uint64_t has_blocks = 1;
constexpr std::uint64_t has_policy = 2;
constexpr std::uint64_t is_dead_letter_key = 4;
constexpr std::uint64_t is_lost = 8;
constexpr std::uint64_t is_removed = 16;
constexpr std::uint64_t all = 2 * is_removed - 1;
}  // namespace row_flags

}  // namespace

void Holdings::add(std::string_view key, const BlockRef& block) {
    constexpr std::uint64_t share_bytes = 64;
    if (block.is_gap()) {
        (block.is_written_off() ? written_off : lost) += block.count;
    } else {
        stored_bytes += block.size_bytes + key.size() + share_bytes;
    }
}

void Holdings::subtract(const Holdings& other) {
    stored_bytes = excess(stored_bytes, other.stored_bytes);
    lost = excess(lost, other.lost);
    written_off = excess(written_off, other.written_off);
}

void encode_key_row(const KeyRow& row, Format format, Buffer& out) {
    SF_ASSERT(row.unindexed.size() <= (format == Format::one ? 0 : max_row_blocks));
    out.varint(row.next);
    out.varint(row.floor);
    out.varint(row.held.lost);
    out.varint(row.held.written_off);
    out.varint(row.held.stored_bytes);
    out.varint(to_bytes(row.last_frame));
    out.varint(row.run_count);
    out.bytes(row.roots.encoded());
    if (format == Format::one) return;
    out.varint((row.unindexed.empty() ? 0 : row_flags::has_blocks) |
               (row.has_policy ? row_flags::has_policy : 0) |
               (row.is_dead_letter_key ? row_flags::is_dead_letter_key : 0) |
               (row.is_lost ? row_flags::is_lost : 0) |
               (row.is_removed ? row_flags::is_removed : 0));
    if (!row.unindexed.empty()) encode_block_list(row.unindexed, out);
}

KeyRow decode_key_row(std::string_view key, Format format, Parser& parser, Offset bound) {
    KeyRow row{std::string{key}};
    row.next = parser.number();
    row.floor = parser.number(row.next);
    row.held.lost = parser.number(row.next - row.floor);
    row.held.written_off = parser.number(row.next - row.floor - row.held.lost);
    row.held.stored_bytes = parser.number();
    row.last_frame = Offset{parser.number(to_bytes(bound))};
    row.run_count = parser.number();
    const std::vector<IndexLink> roots = decode_links(parser, bound);
    if (!roots.empty()) row.roots = PackedLinks{roots};
    const std::uint64_t flags = format == Format::one ? 0 : parser.number(row_flags::all);
    row.has_policy = (flags & row_flags::has_policy) != 0;
    row.is_dead_letter_key = (flags & row_flags::is_dead_letter_key) != 0;
    row.is_lost = (flags & row_flags::is_lost) != 0;
    row.is_removed = (flags & row_flags::is_removed) != 0;
    if ((flags & row_flags::has_blocks) != 0) {
        row.unindexed = decode_block_list(parser, roots, max_row_blocks, bound);
    }
    Sequence listed_end = roots.empty() ? row.floor : roots.back().last + 1;
    if (!row.unindexed.empty()) listed_end = row.unindexed.back().last() + 1;
    parser.require(is_name(key) && row.floor > 0 && listed_end == row.next);
    return row;
}

}  // namespace streamfile::detail
