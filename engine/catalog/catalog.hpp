#pragma once

#include "engine/catalog/key_state.hpp"
#include "engine/catalog/key_table.hpp"
#include "format/file/frame.hpp"
#include "format/file/table.hpp"

#include <map>
#include <memory>
#include <ranges>
#include <set>
#include <string>
#include <vector>

namespace streamfile::detail {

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
    /// The catalog's `spillable_bytes` just after the last frame.
    std::uint64_t spillable_bytes = 0;
};

/// The typical size of a row in a table, not counting the name of its key.
inline constexpr std::uint64_t typical_row_bytes = 144;

/// A catalog's sorted runs at one moment, or null if it had none.
using SharedRuns = std::shared_ptr<const RunList>;

/// The part of a file's catalog that is held in memory, up to `end()`: the keys and entries that
/// have changed since they were last moved to a sorted run, and the list of those runs. Readers and
/// writers alike build it by applying frames in order. It does no I/O; engine/log/lookup.hpp
/// combines it with the runs. Not thread-safe.
class Catalog {
public:
    /// An entry without a value is a tombstone, which hides any value in the sorted runs.
    using Entries = std::map<std::string, std::optional<std::string>, std::less<>>;
    using Names = std::set<std::string, std::less<>>;

    explicit Catalog(Format format) : format_(format) {}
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
    /// Sets or erases an entry.
    void change_entry(const Entry& entry);
    /// Returns the present row of a key, given `stored`, its row in `runs()`. If the key is
    /// partial, this completes it. The result may refer to `stored`.
    const KeyRow& complete(KeyRow& stored);

    [[nodiscard]] Format format() const { return format_; }
    [[nodiscard]] const LogEnd& end() const { return end_; }
    [[nodiscard]] const SharedRuns& runs() const { return runs_; }

    [[nodiscard]] const KeyTable<KeyState>& keys() const { return keys_; }
    [[nodiscard]] std::size_t partial_key_count() const { return partial_key_count_; }
    /// The names of the partial keys.
    [[nodiscard]] std::vector<std::string> partial_keys() const;

    [[nodiscard]] const Entries& entries() const { return entries_; }
    /// Whether `entries` has ever held a policy. It spares most files the search for one.
    [[nodiscard]] bool has_met_policy() const { return has_met_policy_; }
    /// The value that an entry has in memory. For a resident entry, that is its value in the file.
    [[nodiscard]] std::optional<std::string_view> entry_in_memory(std::string_view name) const;

    /// The sums leave out the changes to keys that are partial.
    [[nodiscard]] const RowSums& sums() const { return sums_; }
    [[nodiscard]] const BlockSummary& blocks() const { return blocks_; }
    /// Estimates the size of the tables of a full checkpoint.
    [[nodiscard]] std::uint64_t table_bytes() const;
    /// The part of `table_bytes` that a spill would move to a sorted run.
    [[nodiscard]] std::uint64_t spillable_bytes() const { return table_bytes() - resident_bytes_; }
    /// How much `spillable_bytes` has grown since a spill or a step of the merges. A catalog that
    /// was loaded may not know of the last step.
    [[nodiscard]] std::uint64_t growth_since_merge() const {
        return excess(spillable_bytes(), spillable_at_merge_bytes_);
    }
    /// The size of the sorted runs, including the outputs of merges that are under way.
    [[nodiscard]] std::uint64_t run_bytes() const;
    /// Whether the frame holds pages of a run that the catalog no longer has, or never got.
    [[nodiscard]] bool has_dropped(const Frame& frame) const;
    /// The offset before which retention may have punched holes. A hole there need not be damage.
    [[nodiscard]] Offset hole_limit() const;
    /// The offset of the last frame that may have raised a floor, changed a policy, removed a pin
    /// or an exemption, or stored the progress of retention. It is 0 if there is none.
    [[nodiscard]] Offset last_retention_change() const { return last_retention_change_; }

    /// The doubt may be too large while there are partial keys, whose gaps are not yet known.
    [[nodiscard]] const Doubt& doubt() const { return doubt_; }
    /// How many sequences damage may have taken from the end of a key.
    [[nodiscard]] std::uint64_t doubted_sequences(const KeyRow& row) const {
        return row.last_frame < doubt_.offset ? doubt_.sequences : 0;
    }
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
    /// Calls `update`, which changes `key`, and adjusts `sums_` to match the change.
    template <class Update>
    void recount(KeyState& key, const Update& update);
    void add_block(KeyState& key, const BlockRef& ref);
    void store_entry(const Entry& entry);
    /// Tells a key of an entry that exempts it from the file's policy. Other entries are ignored.
    void note_exemption(const Entry& entry);
    void raise_floor(const Entry& entry, Offset frame);
    /// `has_news` says that the frame's entries are not yet known from the frames before it.
    void apply_table(const Frame& frame, Table& table, bool has_news);
    void note_table(const Frame& frame, const TableHead& head);

    Format format_;
    LogEnd end_;
    SharedRuns runs_;
    KeyTable<KeyState> keys_;
    Entries entries_;
    bool has_met_policy_ = false;
    /// The total length of the names of `keys_`, and of the names and values of `entries_`.
    std::uint64_t name_and_value_bytes_ = 0;
    /// The part of that which belongs to resident entries.
    std::uint64_t resident_bytes_ = 0;
    /// The `spillable_bytes` just after the last table that changed `runs_`.
    std::uint64_t spillable_at_merge_bytes_ = 0;
    /// Lists every partial key, and perhaps some that have since been completed.
    std::vector<const KeyState*> partial_keys_;
    std::size_t partial_key_count_ = 0;
    RowSums sums_;
    BlockSummary blocks_;
    Offset last_retention_change_{};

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

/// Whether the file has the end-of-stream mark.
inline bool is_marked_ended(const Catalog& catalog) {
    return catalog.entry_in_memory(end_of_stream_name).has_value();
}

}  // namespace streamfile::detail
