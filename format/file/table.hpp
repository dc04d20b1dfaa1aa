#pragma once

#include "format/file/frame.hpp"
#include "format/file/key_row.hpp"
#include "format/file/sorted_run.hpp"

#include <optional>
#include <vector>

// Encodes and decodes the table that a table frame holds.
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

/// Sums over the rows of all keys.
struct RowSums {
    std::uint64_t keys_in_use = 0;
    std::uint64_t removed_keys = 0;
    std::uint64_t records = 0;
    std::uint64_t stored_bytes = 0;
    /// The part of `stored_bytes` that the file's policy covers, which leaves out exempt keys.
    std::uint64_t shared_bytes = 0;
    std::uint64_t keys_with_policy = 0;
    /// The number of keys that have lost sequences, or their row, to damage.
    std::uint64_t damaged_keys = 0;

    void add(const KeyRow& row);
    /// Counts records that a key in use has gained, which is quicker than counting its row again.
    void add_records(const KeyRow& row, std::uint64_t count, std::uint64_t size_bytes) {
        records = std::min(records + count, max_number);
        stored_bytes = std::min(stored_bytes + size_bytes, max_number);
        if (!row.is_exempt()) shared_bytes = std::min(shared_bytes + size_bytes, max_number);
    }
    /// Undoes `add`.
    void subtract(const KeyRow& row);
    bool operator==(const RowSums&) const = default;
};

/// What is known of all blocks that the file has had.
struct BlockSummary {
    /// No key's next sequence is greater than this.
    Sequence greatest_next = 1;
    /// The latest time that a block ages from, or the time of the last frame if that is earlier.
    Timestamp youngest = Timestamp::min();
    /// The last frame with a backdated block: one that is clearly older than an earlier block. From
    /// there on, blocks expire in the order of the file.
    Offset last_backdated{};

    void add(const Frame& frame);
    bool operator==(const BlockSummary&) const = default;
};

struct TableHead {
    /// The offset of the earlier table frame that this one updates, or 0 if there is none.
    Offset parent{};
    /// Whether this is the last table frame of its checkpoint. In format 2 there is only one.
    bool complete = false;
    Doubt doubt;
    /// Format 1 stores none of these: it has no runs, and has all its rows in memory.
    RowSums sums = {};
    BlockSummary blocks = {};
    /// The last frame that may have changed what retention has freed, or may free.
    Offset last_retention_change{};
    RunList runs = {};

    bool operator==(const TableHead&) const = default;
};

struct Table {
    TableHead head;
    std::vector<KeyRow> rows;
};

/// To encode a table, call `encode_table_head` and then `encode_table_row` for each row.
void encode_table_head(const TableHead& head, Format format, Buffer& out);
void encode_table_row(const KeyRow& row, Format format, Buffer& out);

/// These two decoders return nothing if the table is malformed. `frame` is the offset of the frame
/// that holds the table. A table that refers to any later offset is malformed.
std::optional<TableHead> decode_table_head(std::string_view bytes, Format format, Offset frame);
std::optional<Table> decode_table(std::string_view bytes, Format format, Offset frame);

}  // namespace streamfile::detail
