#pragma once

#include "format/bytes/bytes.hpp"
#include "format/file/file_header.hpp"
#include "format/file/index_run.hpp"

#include <string>
#include <vector>

// What the catalog stores about one key.
namespace streamfile::detail {

/// A row of format 2 lists up to this many blocks itself. That saves a key with few records from
/// having an index.
inline constexpr std::size_t max_row_blocks = 4;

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

/// The default row, with only its `key` set, is that of a key which has never been used.
struct KeyRow {
    std::string key;
    /// The oldest sequence that retention has kept.
    Sequence floor = 1;
    /// The sequence that the key's next record will get.
    Sequence next = 1;
    /// The totals of the blocks from the floor on. A block that contains the floor counts in full.
    Holdings held = {};
    /// The offset of the last frame that holds a block of this key.
    Offset last_frame{};
    /// The number of runs in the key's index, and the roots of that index.
    std::uint64_t run_count = 0;
    PackedLinks roots = {};

    // Format 1 does not store the following fields.

    /// The key's newest blocks, which its index does not list, oldest first.
    std::vector<BlockRef> unindexed = {};
    /// Whether the key has an entry in `Space::policy`, and one in `Space::exempt`.
    bool has_policy = false;
    bool is_dead_letter_key = false;
    /// Set if the key's row was on a damaged page. The other fields then have their defaults, and
    /// the key takes no records, because its next sequence is unknown.
    bool is_lost = false;
    /// Set if the key was removed, and has had no record since. Only its next sequence matters.
    bool is_removed = false;

    [[nodiscard]] std::uint64_t record_count() const {
        return excess(next - floor, held.lost + held.written_off);
    }
    [[nodiscard]] bool was_used() const { return next > 1; }
    [[nodiscard]] bool is_in_use() const { return was_used() && !is_removed; }
    /// Whether the file's policy leaves the key alone.
    [[nodiscard]] bool is_exempt() const { return has_policy || is_dead_letter_key; }
    bool operator==(const KeyRow&) const = default;
};

/// Appends the row, without its key.
void encode_key_row(const KeyRow& row, Format format, Buffer& out);
/// Decodes the row of `key`. It is a parse error if the row refers to any offset after `bound`.
KeyRow decode_key_row(std::string_view key, Format format, Parser& parser, Offset bound);

}  // namespace streamfile::detail
