#pragma once

#include "format/bytes/bytes.hpp"
#include "format/file/file_header.hpp"
#include "format/file/index_run.hpp"

#include <optional>
#include <string>
#include <vector>

// Encodes and decodes the table of keys that the table frames of a checkpoint hold.
namespace streamfile::detail {

/// Counts the sequences and the changes to entries that damage has taken, where it is not known
/// which keys or entries they belonged to. When a later block shows which key some sequences are
/// missing from, they become a gap in that key and are taken off this count.
struct Doubt {
    /// The start of the newest hole in which sequences were lost.
    Offset offset{};
    /// Any key with no block after `offset` may have lost up to this many sequences.
    std::uint64_t sequences = 0;
    /// The number of changes to entries that were lost.
    std::uint64_t entries = 0;

    bool operator==(const Doubt&) const = default;
};

/// Totals over some blocks of one key.
struct Holdings {
    /// The size of the blocks, plus an estimate of what each takes in frame headers and the index.
    std::uint64_t stored_bytes = 0;
    /// The number of sequences in gaps that still count as damage.
    std::uint64_t lost = 0;
    /// The number of sequences in gaps that a repair has written off.
    std::uint64_t written_off = 0;

    void add(std::string_view key, const BlockRef& block);
    /// Subtracts each total, but not below zero, since damage can leave the totals inexact.
    void subtract(const Holdings& other);
    bool operator==(const Holdings&) const = default;
};

/// What a checkpoint stores about one key.
struct KeyRow {
    std::string key;
    /// The oldest sequence that retention has kept.
    Sequence floor = 1;
    /// The sequence that the key's next record will get.
    Sequence next = 1;
    /// The totals of the blocks from the floor on. A block that contains the floor counts in full.
    Holdings held;
    /// The offset of the last frame that holds a block of this key.
    Offset last_frame{};
    /// The number of runs in the key's index, and the roots of that index.
    std::uint64_t run_count = 0;
    PackedLinks roots;

    bool operator==(const KeyRow&) const = default;
};

struct TableHead {
    /// The offset of the earlier table frame that this one updates, or 0 if there is none.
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

/// To encode a table, call `encode_table_head` and then `encode_key_row` for each row.
void encode_table_head(const TableHead& head, Buffer& out);
void encode_key_row(const KeyRow& row, Buffer& out);

/// These two decoders return nothing if the table is malformed. `frame` is the offset of the frame
/// that holds the table. A table that refers to any later offset is malformed.
std::optional<TableHead> decode_table_head(std::string_view bytes, Offset frame);
std::optional<Table> decode_table(std::string_view bytes, Offset frame);

}  // namespace streamfile::detail
