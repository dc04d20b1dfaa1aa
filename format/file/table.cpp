#include "format/file/table.hpp"

namespace streamfile::detail {
namespace {

/// The fields of `RowSums`, in the order in which a table stores them.
constexpr std::array sum_fields{&RowSums::keys_in_use,  &RowSums::removed_keys,
                                &RowSums::records,      &RowSums::stored_bytes,
                                &RowSums::shared_bytes, &RowSums::keys_with_policy,
                                &RowSums::damaged_keys};

/// Blocks that are out of order by no more than this are freed that much late at worst, and do not
/// count as backdated.
constexpr std::uint64_t tolerated_disorder_ns = 1'000'000'000;

RowSums share_of(const KeyRow& row) {
    return {.keys_in_use = row.is_in_use() ? 1U : 0U,
            .removed_keys = row.is_removed ? 1U : 0U,
            .records = row.record_count(),
            .stored_bytes = row.held.stored_bytes,
            .shared_bytes = row.is_exempt() ? 0 : row.held.stored_bytes,
            .keys_with_policy = row.has_policy ? 1U : 0U,
            .damaged_keys = row.held.lost > 0 || row.is_lost ? 1U : 0U};
}

TableHead parse_head(Parser& parser, Format format, Offset frame) {
    TableHead head;
    head.parent = Offset{parser.number(to_bytes(frame) - 1)};
    head.complete = parser.number(1) == 1;
    head.doubt = {Offset{parser.number(to_bytes(frame))}, parser.number(), parser.number()};
    if (format == Format::one) return head;
    parser.require(head.complete);
    for (const auto field : sum_fields) head.sums.*field = parser.number();
    head.blocks = {parser.number(), time_from_bits(parser.fixed<std::uint64_t>()),
                   Offset{parser.number(to_bytes(frame))}};
    head.last_retention_change = Offset{parser.number(to_bytes(frame))};
    head.runs = decode_run_list(parser, frame);
    return head;
}

}  // namespace

void RowSums::add(const KeyRow& row) {
    const RowSums share = share_of(row);
    for (const auto field : sum_fields) {
        this->*field = std::min(this->*field + share.*field, max_number);
    }
}

void RowSums::subtract(const KeyRow& row) {
    const RowSums share = share_of(row);
    for (const auto field : sum_fields) this->*field = excess(this->*field, share.*field);
}

void BlockSummary::add(const Frame& frame) {
    for (const FrameBlock& block : frame.blocks) {
        greatest_next = std::max(greatest_next, block.ref.last() + 1);
        const Timestamp time = block.ref.aged_from();
        if (time >= youngest) {
            youngest = time;
        } else if (time_bits(youngest) - time_bits(time) > tolerated_disorder_ns &&
                   !block.ref.is_written_off()) {
            last_backdated = frame.start.offset;
        }
    }
    // After the clock was set back, the blocks that follow are in order again among themselves.
    if (frame.time && !frame.blocks.empty()) youngest = std::min(youngest, *frame.time);
}

void encode_table_head(const TableHead& head, Format format, Buffer& out) {
    out.varint(to_bytes(head.parent));
    out.varint(head.complete ? 1 : 0);
    out.varint(to_bytes(head.doubt.offset));
    out.varint(head.doubt.sequences);
    out.varint(head.doubt.entries);
    if (format == Format::one) return;
    for (const auto field : sum_fields) out.varint(head.sums.*field);
    out.varint(head.blocks.greatest_next);
    out.fixed(time_bits(head.blocks.youngest));
    out.varint(to_bytes(head.blocks.last_backdated));
    out.varint(to_bytes(head.last_retention_change));
    encode_run_list(head.runs, out);
}

void encode_table_row(const KeyRow& row, Format format, Buffer& out) {
    out.string(row.key);
    encode_key_row(row, format, out);
}

std::optional<TableHead> decode_table_head(std::string_view bytes, Format format, Offset frame) {
    Parser parser{bytes};
    TableHead head = parse_head(parser, format, frame);
    if (!parser.ok()) return std::nullopt;
    return head;
}

std::optional<Table> decode_table(std::string_view bytes, Format format, Offset frame) {
    Parser parser{bytes};
    Table table{parse_head(parser, format, frame), {}};
    while (!parser.empty()) {
        const std::string_view key = parser.string();
        table.rows.push_back(decode_key_row(key, format, parser, frame));
    }
    if (!parser.ok()) return std::nullopt;
    return table;
}

}  // namespace streamfile::detail
