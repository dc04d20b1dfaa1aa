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

struct KeyState {
    KeyRow row;
    /// The blocks that follow those of `row.roots`. Of many keys, most have none.
    std::unique_ptr<std::vector<BlockRef>> unindexed;
    /// Whether the next checkpoint must hold the row.
    bool changed = false;
    /// Whether the key has a policy of its own, or is kept, so that the file's does not apply.
    bool is_exempt = false;

    [[nodiscard]] std::span<const BlockRef> recent() const {
        return unindexed ? std::span{*unindexed} : std::span<const BlockRef>{};
    }
    friend std::string_view name_of(const KeyState& key) { return key.row.key; }
};

/// The table frames that lead up to one of them.
struct TableChain {
    Offset frame{};
    Offset end = first_frame_offset;
    /// What it costs to read the full checkpoint that the chain starts with, and the whole chain.
    std::uint64_t full_bytes = 0;
    std::uint64_t total_bytes = 0;
    bool is_whole = true;
};

/// What a prefix of the file adds up to. Readers and writers alike build it by applying frames.
class Catalog {
public:
    using Entries = std::map<std::string, std::string, std::less<>>;
    using Names = std::set<std::string, std::less<>>;

    Catalog() = default;
    // NOLINTNEXTLINE(performance-noexcept-move-constructor): moving a deque allocates.
    Catalog(Catalog&&) = default;
    Catalog& operator=(Catalog&&) = default;

    /// Takes in the frame that starts at `end()`.
    void apply(const Frame& frame);
    /// Takes in a table frame of a chain that is being loaded. False if it is malformed.
    [[nodiscard]] bool load(const Frame& frame);
    /// Goes on at `resume`, behind bytes that cannot be read.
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
        /// The part of that which is in keys that are not apart.
        std::uint64_t shared_bytes = 0;
        /// Changes whenever a floor does.
        std::uint64_t freed_sequences = 0;
        std::uint64_t key_bytes = 0;
        std::uint64_t entry_bytes = 0;
    };
    [[nodiscard]] const Sums& sums() const { return sums_; }
    /// About what a full checkpoint's tables take.
    [[nodiscard]] std::uint64_t table_bytes() const;
    /// Before here, bytes that are no frame may be what retention has freed.
    [[nodiscard]] Offset hole_limit() const;

    [[nodiscard]] const Doubt& doubt() const { return doubt_; }
    /// How many sequences damage may have taken from the end of a key, which need not exist.
    [[nodiscard]] std::uint64_t doubted_sequences(const KeyState* key) const;
    /// Whether this catalog, or a table that it has applied, had to pass damage that the other had
    /// not.
    [[nodiscard]] bool has_met_damage() const { return has_met_damage_; }
    /// The holes that were met in building this catalog.
    [[nodiscard]] const std::vector<Extent>& holes() const { return holes_; }

    /// The newest complete checkpoint, and what has changed since.
    [[nodiscard]] const TableChain& checkpoint() const { return checkpoint_; }
    [[nodiscard]] const std::vector<KeyState*>& changed_keys() const { return changed_keys_; }
    [[nodiscard]] const Names& changed_entries() const { return changed_entries_; }
    [[nodiscard]] std::uint64_t recent_blocks() const { return recent_blocks_; }

private:
    KeyState& find_or_add(std::string_view key);
    KeyState& change(std::string_view key);
    [[nodiscard]] bool is_exempt(std::string_view key) const;
    /// Calls `update`, and keeps the sums in step with what it does to the key.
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

    TableChain checkpoint_;
    TableChain last_table_;
    std::vector<KeyState*> changed_keys_;
    Names changed_entries_;
    std::uint64_t recent_blocks_ = 0;
};

/// Stands for the sequences from `first` up to those of `next`, and takes its place and time.
BlockRef gap_before(const BlockRef& next, Sequence first);

}  // namespace streamfile::detail
