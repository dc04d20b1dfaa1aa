#include "format/file/table.hpp"

#include "format/text/name.hpp"

namespace streamfile::detail {
namespace {

TableHead parse_head(Parser& parser, Offset frame) {
    TableHead head;
    head.parent = Offset{parser.number(to_bytes(frame) - 1)};
    head.complete = parser.number(1) == 1;
    head.doubt = {Offset{parser.number(to_bytes(frame))}, parser.number(), parser.number()};
    return head;
}

KeyRow parse_row(Parser& parser, Offset frame) {
    KeyRow row;
    row.key = parser.string();
    row.next = parser.number();
    row.floor = parser.number(row.next);
    row.held.lost = parser.number(row.next - row.floor);
    row.held.written_off = parser.number(row.next - row.floor - row.held.lost);
    row.held.stored_bytes = parser.number();
    row.last_frame = Offset{parser.number(to_bytes(frame))};
    row.run_count = parser.number();
    const std::vector<IndexLink> roots = decode_links(parser, frame);
    row.roots = PackedLinks{roots};
    parser.require(is_name(row.key) && row.floor > 0 &&
                   (roots.empty() ? row.floor : roots.back().last + 1) == row.next);
    return row;
}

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

void encode_table_head(const TableHead& head, Buffer& out) {
    out.varint(to_bytes(head.parent));
    out.varint(head.complete ? 1 : 0);
    out.varint(to_bytes(head.doubt.offset));
    out.varint(head.doubt.sequences);
    out.varint(head.doubt.entries);
}

void encode_key_row(const KeyRow& row, Buffer& out) {
    out.string(row.key);
    out.varint(row.next);
    out.varint(row.floor);
    out.varint(row.held.lost);
    out.varint(row.held.written_off);
    out.varint(row.held.stored_bytes);
    out.varint(to_bytes(row.last_frame));
    out.varint(row.run_count);
    out.bytes(row.roots.encoded());
}

std::optional<TableHead> decode_table_head(std::string_view bytes, Offset frame) {
    Parser parser{bytes};
    const TableHead head = parse_head(parser, frame);
    return parser.ok() ? std::optional{head} : std::nullopt;
}

std::optional<Table> decode_table(std::string_view bytes, Offset frame) {
    Parser parser{bytes};
    Table table{parse_head(parser, frame), {}};
    while (!parser.empty()) table.rows.push_back(parse_row(parser, frame));
    if (!parser.ok()) return std::nullopt;
    return table;
}

}  // namespace streamfile::detail
