#pragma once

#include "engine/catalog/key_table.hpp"
#include "format/file/frame.hpp"
#include "format/file/table.hpp"

#include <map>
#include <ranges>
#include <set>
#include <string>
#include <vector>

namespace streamfile::detail {

/// What the catalog knows of one key.
struct KeyState {
    KeyRow row;
    /// The key's newest blocks, which the index on disk (`row.roots`) does not yet list. It is a
    /// pointer to save memory, since in a file with many keys most have no such blocks.
    std::unique_ptr<std::vector<BlockRef>> unindexed;
    /// Whether the row has changed since the last checkpoint, in which case the next checkpoint
    /// must include it.
    bool changed = false;
    /// Whether the key is exempt from the file's policy, because it has a policy of its own or an
    /// entry in `Space::exempt`, as dead-letter keys do.
    bool is_exempt = false;

    /// The blocks in `unindexed`, oldest first.
    [[nodiscard]] std::span<const BlockRef> recent() const {
        return unindexed ? std::span{*unindexed} : std::span<const BlockRef>{};
    }
    friend std::string_view name_of(const KeyState& key) { return key.row.key; }
};

/// Describes the table frames that must be read to load the catalog. A checkpoint is either full,
/// or holds only the changes since the one before. So each table frame names its parent, and
/// following the parents leads back to the first frame of a full checkpoint.
struct TableSeries {
    /// Where the last frame starts, or 0 if there is none. `end` is where that frame ends.
    Offset frame{};
    Offset end = first_frame_offset;
    /// The cost of reading the full checkpoint that the series starts with. A cost is the size of
    /// the table frames, plus a fixed number of bytes for each.
    std::uint64_t full_bytes = 0;
    /// The cost of reading all the table frames of the series, counted as for `full_bytes`.
    std::uint64_t total_bytes = 0;
    /// False if the catalog has not seen all the table frames that this describes, or has met
    /// damage. The next checkpoint must then be a full one.
    bool is_whole = true;
};

/// What is known of a file's keys and entries, up to `end()`. Readers and writers alike build it by
/// applying frames in order. Not thread-safe.
class Catalog {
public:
    using Entries = std::map<std::string, std::string, std::less<>>;
    using Names = std::set<std::string, std::less<>>;

    Catalog() = default;
    // NOLINTNEXTLINE(performance-noexcept-move-constructor): moving a deque allocates.
    Catalog(Catalog&&) = default;
    Catalog& operator=(Catalog&&) = default;

    /// Applies the frame that starts at `end()`.
    void apply(const Frame& frame);
    /// Loads one table frame. To load a checkpoint, call this for each frame of its `TableSeries`,
    /// oldest first. Returns false if the frame is malformed.
    [[nodiscard]] bool load(const Frame& frame);
    /// Moves `end()` over unreadable bytes to `resume`, and adds the number of sequences and
    /// entries that they held to `doubt()`.
    void skip_hole(const LogEnd& resume);
    /// Sets or erases an entry, without counting that as a change for the next checkpoint.
    void store_entry(const Entry& entry);

    [[nodiscard]] const LogEnd& end() const { return end_; }
    [[nodiscard]] const KeyState* find(std::string_view key) const { return keys_.find(key); }
    [[nodiscard]] const KeyTable<KeyState>& keys() const { return keys_; }
    [[nodiscard]] std::optional<std::string_view> entry(std::string_view name) const;
    [[nodiscard]] const Entries& entries() const { return entries_; }

    /// The entries whose names start with `prefix`.
    [[nodiscard]] std::ranges::subrange<Entries::const_iterator> entries(
        std::string_view prefix) const;

    /// Sums over all keys and entries.
    struct Sums {
        std::uint64_t stored_bytes = 0;
        /// The part of `stored_bytes` that the file's policy covers, which leaves out exempt keys.
        std::uint64_t shared_bytes = 0;
        /// The number of freed sequences, summed over all keys. It changes whenever any key's floor
        /// does.
        std::uint64_t freed_sequences = 0;
        /// The total length of the keys' names.
        std::uint64_t key_bytes = 0;
        /// The total length of the entries' names and values.
        std::uint64_t entry_bytes = 0;
    };
    [[nodiscard]] const Sums& sums() const { return sums_; }
    /// Estimates the size of the tables of a full checkpoint.
    [[nodiscard]] std::uint64_t table_bytes() const;
    /// The offset before which retention may have punched holes. A hole there need not be damage.
    [[nodiscard]] Offset hole_limit() const;

    [[nodiscard]] const Doubt& doubt() const { return doubt_; }
    /// How many sequences damage may have taken from the end of a key. Pass null for a key that the
    /// catalog does not have.
    [[nodiscard]] std::uint64_t doubted_sequences(const KeyState* key) const;
    /// Whether this catalog has skipped a hole, or has applied a checkpoint whose stored `Doubt`
    /// differed from the catalog's own. In either case the catalog may disagree with the
    /// checkpoints in the file.
    [[nodiscard]] bool has_met_damage() const { return has_met_damage_; }
    /// The holes that were met in building this catalog.
    [[nodiscard]] const std::vector<Extent>& holes() const { return holes_; }

    /// The newest complete checkpoint.
    [[nodiscard]] const TableSeries& checkpoint() const { return checkpoint_; }
    /// The keys and the entries that have changed since the newest complete checkpoint.
    [[nodiscard]] const std::vector<KeyState*>& changed_keys() const { return changed_keys_; }
    [[nodiscard]] const Names& changed_entries() const { return changed_entries_; }
    /// The number of blocks that were added since the newest complete checkpoint.
    [[nodiscard]] std::uint64_t recent_blocks() const { return recent_blocks_; }

private:
    KeyState& find_or_add(std::string_view key);
    /// Finds or adds the key, and marks it as changed for the next checkpoint.
    KeyState& change(std::string_view key);
    [[nodiscard]] bool is_exempt(std::string_view key) const;
    /// Calls `update`, which changes `key`, and adjusts `sums_` to match the change.
    template <class Update>
    void recount(KeyState& key, const Update& update);
    void add_block(KeyState& key, const BlockRef& ref);
    void raise_floor(const Entry& entry);
    void apply_table(const Frame& frame, Table& table);

    LogEnd end_;
    KeyTable<KeyState> keys_;
    Entries entries_;
    Sums sums_;
    Doubt doubt_;
    std::vector<Extent> holes_;
    bool has_met_damage_ = false;

    TableSeries checkpoint_;
    /// The series that ends at the newest table frame. That frame may lie in the middle of a
    /// checkpoint, whereas `checkpoint_` always ends at the last frame of one.
    TableSeries last_table_;
    std::vector<KeyState*> changed_keys_;
    Names changed_entries_;
    std::uint64_t recent_blocks_ = 0;
};

/// Makes a gap for the sequences from `first` up to the start of the block `next`. The gap gets
/// that block's offset and time.
BlockRef gap_before(const BlockRef& next, Sequence first);

}  // namespace streamfile::detail
