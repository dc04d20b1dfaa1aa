#pragma once

#include "format/bytes/bytes.hpp"
#include "format/file/file_header.hpp"
#include "format/file/index_run.hpp"

#include <optional>
#include <string>
#include <vector>

// The key table, as the table frames of a checkpoint hold it.
namespace streamfile::detail {

/// What damage has taken, and no later frame has accounted for.
struct Doubt {
    /// Where the newest hole that took sequences starts.
    Offset offset{};
    /// Any key with no block after `offset` may have lost up to so many sequences.
    std::uint64_t sequences = 0;
    /// So many changes to entries were lost.
    std::uint64_t entries = 0;

    bool operator==(const Doubt&) const = default;
};

/// What some blocks of a key add up to.
struct Holdings {
    /// Their size, with a share of the frames and the index.
    std::uint64_t stored_bytes = 0;
    /// Sequences in gaps: those that are damage, and those that a repair has written off.
    std::uint64_t lost = 0;
    std::uint64_t written_off = 0;

    void add(std::string_view key, const BlockRef& block);
    /// Stops at zero, since damage can leave the sums inexact.
    void subtract(const Holdings& other);
    bool operator==(const Holdings&) const = default;
};

struct KeyRow {
    std::string key;
    /// The oldest sequence that retention has kept.
    Sequence floor = 1;
    Sequence next = 1;
    /// From the floor on. A block that the floor lies within counts in full.
    Holdings held;
    Offset last_frame{};
    std::uint64_t run_count = 0;
    PackedLinks roots;

    bool operator==(const KeyRow&) const = default;
};

struct TableHead {
    /// The table frame that this one adds to, or 0 if it starts from nothing.
    Offset parent{};
    /// Whether this is the last frame of its checkpoint.
    bool complete = false;
    Doubt doubt;

    bool operator==(const TableHead&) const = default;
};

struct Table {
    TableHead head;
    std::vector<KeyRow> rows;
};

/// A table is its head, and then rows up to its end.
void encode_table_head(const TableHead& head, Buffer& out);
void encode_key_row(const KeyRow& row, Buffer& out);

/// `frame` is where the table's frame lies. All that a table points at must lie before it.
std::optional<TableHead> decode_table_head(std::string_view bytes, Offset frame);
std::optional<Table> decode_table(std::string_view bytes, Offset frame);

}  // namespace streamfile::detail
