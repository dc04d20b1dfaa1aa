#include "engine/write/checkpoint.hpp"

#include "engine/log/lookup.hpp"
#include "engine/write/merges.hpp"
#include "engine/write/run_writer.hpp"
#include "format/errors/try.hpp"

namespace streamfile::detail {
namespace {

constexpr std::uint64_t interval_blocks = std::uint64_t{64} << 10;
/// An interim checkpoint writes a row for each name that has changed. It waits until there are this
/// many blocks for each, so that it adds little to the size of the file.
constexpr std::uint64_t interim_blocks_per_name = 8;
/// Index runs are written in frames of about this size, and so are the tables of format 1. A
/// checkpoint then takes little memory however many keys it has.
constexpr std::size_t part_bytes = std::size_t{1} << 20;
/// A checkpoint that should leave small tables spills once memory holds this share of what makes a
/// routine one spill.
constexpr std::uint64_t early_spill_share = 8;
/// Each merge reads this many times as much as is added to the catalog's memory. It then ends long
/// before enough newer runs have gathered for another of its size.
constexpr std::uint64_t merge_pace = 6;
/// While merges are under way, they take a step each time that memory has grown by this share of
/// `Tuning::spill_bytes`. The spill, which is slow in itself, is then left with little to merge.
constexpr std::uint64_t merge_step_share = 8;

/// Whether the catalog's memory is to be moved to a sorted run, which is called a spill. `share`
/// divides the limits.
bool is_spill_due(const Log& log, std::uint64_t share = 1) {
    const Catalog& catalog = log.own_catalog();
    return catalog.format() != Format::one &&
           (share * (catalog.keys().size() + catalog.entries().size()) >=
                log.tuning().spill_names ||
            share * catalog.spillable_bytes() >= log.tuning().spill_bytes);
}

/// Whether merges are under way, and memory's growth by `grown_bytes` is worth a step of them.
bool is_merge_step_due(const Log& log, std::uint64_t grown_bytes) {
    const SharedRuns& runs = log.own_catalog().runs();
    return runs && merge_step_share * grown_bytes >= log.tuning().spill_bytes &&
           std::ranges::any_of(*runs, [](const ListedRun& run) { return run.merge.has_value(); });
}

/// Takes the merges as far as the growth of the catalog's memory calls for.
Result<void> pace_merges(Appender& appender, RunList& runs) {
    const std::uint64_t step_bytes = merge_pace * appender.log().own_catalog().growth_since_merge();
    // Merges wait while the disk is nearly full, where a failed one would keep retention and
    // subscriptions from writing what makes room.
    if (SF_TRY(appender.log().file().free_bytes()) / 2 <= step_bytes * runs.size()) return {};
    return advance_merges(appender, runs, step_bytes);
}

/// Moves blocks from rows to their keys' indexes.
class IndexWriter {
public:
    explicit IndexWriter(Appender& appender) : appender_(appender) {}

    /// Encodes index runs for the row's unindexed blocks, and returns the row with those runs in
    /// their place.
    KeyRow add(const KeyRow& before) {
        if (runs_.size() == 0) {
            appender_.begin(FrameKind::index);
            runs_offset_ = appender_.place_body();
        }
        KeyRow row = before;
        std::vector<IndexLink> roots = row.roots.unpack();
        for (std::span blocks{before.unindexed}; !blocks.empty();) {
            const std::size_t count = std::min(blocks.size(), max_run_blocks);
            append_run(row.key, blocks.first(count), row.run_count, roots, runs_offset_, runs_);
            blocks = blocks.subspan(count);
        }
        row.roots = PackedLinks{roots};
        row.unindexed = std::vector<BlockRef>{};
        return row;
    }

    [[nodiscard]] std::size_t size_bytes() const { return runs_.size(); }

    /// Writes the runs that were added. After `add`, call this before any other frame is begun.
    Result<void> write() {
        if (runs_.size() > 0) SF_TRY(appender_.write_plain(runs_.view()));
        runs_.clear();
        return {};
    }

private:
    Appender& appender_;
    Offset runs_offset_{};
    Buffer runs_;
};

class TableWriter {
public:
    TableWriter(Appender& appender, Offset parent)
        : catalog_(appender.log().own_catalog()),
          appender_(appender),
          index_(appender),
          parent_(parent) {}

    Result<void> add_key(const KeyRow& row) {
        // Format 1 has rows only for keys in use, and no room for blocks in a row.
        const bool is_old = catalog_.format() == Format::one;
        if (is_old && !row.is_in_use()) return {};
        if (row.unindexed.size() > (is_old ? 0 : max_row_blocks)) {
            encode_table_row(index_.add(row), catalog_.format(), rows_);
        } else {
            encode_table_row(row, catalog_.format(), rows_);
        }
        return write_if_full();
    }

    Result<void> add_entry(const Entry& entry) {
        entries_.push_back(entry);
        entry_bytes_ += entry.name.size() + entry.value.value_or("").size();
        return write_if_full();
    }

    Result<void> write_part(bool is_last, RunList runs = {}) {
        SF_TRY(index_.write());
        Buffer table;
        encode_table_head({parent_, is_last, catalog_.doubt(), catalog_.sums(), catalog_.blocks(),
                           catalog_.last_retention_change(), std::move(runs)},
                          catalog_.format(), table);
        table.bytes(rows_.view());
        Frame& frame = appender_.begin(FrameKind::table);
        frame.table = table.view();
        frame.entries = std::exchange(entries_, {});
        parent_ = frame.start.offset;
        rows_.clear();
        entry_bytes_ = 0;
        SF_TRY(appender_.write({}));
        // The catalog ignores a table that it cannot decode, so the checkpoint would stay due.
        if (!is_last || catalog_.checkpoint().frame == parent_) return {};
        return fail(ErrorCode::damaged, "{} is damaged: its catalog has a wrong row; repair it",
                    appender_.log().path().native());
    }

private:
    Result<void> write_if_full() {
        if (catalog_.format() == Format::one) {
            const std::size_t size_bytes = index_.size_bytes() + rows_.size() + entry_bytes_;
            return size_bytes < part_bytes ? Result<void>{} : write_part(false);
        }
        return index_.size_bytes() < part_bytes ? Result<void>{} : index_.write();
    }

    const Catalog& catalog_;
    Appender& appender_;
    IndexWriter index_;
    Offset parent_;
    Buffer rows_;
    std::vector<Entry> entries_;
    std::size_t entry_bytes_ = 0;
};

/// Sorts the rows in memory by key. Commits wait for this, so it compares numbers where it can: the
/// eight bytes of each key that follow what all keys have in common.
std::vector<const KeyRow*> rows_in_order(const Catalog& catalog) {
    if (catalog.keys().size() == 0) return {};
    std::string_view common = name_of(*catalog.keys().begin());
    for (const KeyState& key : catalog.keys()) {
        common = {common.begin(), std::ranges::mismatch(common, name_of(key)).in1};
    }
    using Led = std::pair<std::uint64_t, const KeyRow*>;
    std::vector<Led> led;
    led.reserve(catalog.keys().size());
    for (const KeyState& key : catalog.keys()) {
        led.emplace_back(lead_of<std::uint64_t>(name_of(key).substr(common.size())), &key.row());
    }
    std::ranges::sort(led, [](const Led& left, const Led& right) {
        return left.first != right.first ? left.first < right.first
                                         : left.second->key < right.second->key;
    });
    const auto rows = std::views::values(led);
    return {rows.begin(), rows.end()};
}

/// Writes all keys and entries in memory, but for the resident entries, as a sorted run.
Result<SortedRun> spill(Appender& appender) {
    const Catalog& catalog = appender.log().own_catalog();
    std::vector<const KeyRow*> rows = rows_in_order(catalog);

    IndexWriter index{appender};
    std::deque<KeyRow> indexed;
    for (const KeyRow*& row : rows) {
        if (row->unindexed.size() > max_row_blocks) row = &indexed.emplace_back(index.add(*row));
        if (index.size_bytes() >= part_bytes) SF_TRY(index.write());
    }
    SF_TRY(index.write());

    RunWriter run{appender};
    Buffer encoded;
    std::string row_name = entry_name(Space::row);
    for (const KeyRow* row : rows) {
        row_name.replace(1, std::string::npos, row->key);
        encoded.clear();
        encode_key_row(*row, catalog.format(), encoded);
        const bool is_blank = !row->was_used() && !row->is_exempt() && !row->is_lost;
        SF_TRY(run.add(row_name, is_blank ? std::nullopt : std::optional{encoded.view()}));
    }
    for (const auto& [name, value] : catalog.entries()) {
        if (!is_resident(name)) SF_TRY(run.add(name, value));
    }
    return run.finish();
}

Result<void> write_spilling_checkpoint(Appender& appender, RunList runs) {
    Log& log = appender.log();
    const SortedRun added = SF_TRY(spill(appender));
    if (!added.empty()) runs.insert(runs.begin(), {added});
    SF_TRY(pace_merges(appender, runs));
    plan_merges(runs);
    TableWriter table{appender, Offset{0}};
    for (const auto& [name, value] : log.own_catalog().entries()) {
        if (is_resident(name)) SF_TRY(table.add_entry({name, value}));
    }
    return table.write_part(true, std::move(runs));
}

}  // namespace

bool is_checkpoint_due(const Appender& appender) {
    const Log& log = appender.log();
    const Catalog& catalog = log.own_catalog();
    return appender.end() - catalog.checkpoint().end >= log.tuning().checkpoint_bytes ||
           catalog.recent_blocks() >= interval_blocks || is_spill_due(log) ||
           is_merge_step_due(
               log, excess(catalog.spillable_bytes(), catalog.checkpoint().spillable_bytes));
}

bool is_interim_checkpoint_due(const Log& log) {
    const Catalog& catalog = log.own_catalog();
    return catalog.format() != Format::one &&
           catalog.recent_blocks() >=
               std::max<std::uint64_t>(
                   log.tuning().interim_checkpoint_blocks,
                   interim_blocks_per_name *
                       (catalog.changed_keys().size() + catalog.changed_entries().size()));
}

Result<void> spill_early(Appender& appender) {
    if (!is_spill_due(appender.log(), early_spill_share)) return {};
    return write_checkpoint(appender, Coverage::full);
}

Result<void> write_checkpoint(Appender& appender, Coverage coverage) {
    SF_ASSERT(appender.is_idle());
    Log& log = appender.log();
    const Catalog& catalog = log.own_catalog();
    const TableSeries last = catalog.checkpoint();
    // Opening reads all frames after the checkpoint that the slots name, so that must not fall far
    // behind.
    const std::uint64_t allowed_lag_bytes =
        coverage == Coverage::interim ? log.tuning().checkpoint_bytes : 0;
    if (log.slot().checkpoint + allowed_lag_bytes < last.frame) {
        SF_TRY(log.sync_through(last.end));
        SF_TRY(log.write_synced_mark(false));
    }
    // With no partial key left, no other thread changes the catalog, so it needs no lock.
    SF_TRY(complete_keys(log));
    RunList runs = catalog.runs() ? *catalog.runs() : RunList{};
    const bool leaves_less = coverage == Coverage::closing || coverage == Coverage::full;
    if (is_spill_due(log, leaves_less ? early_spill_share : 1)) {
        return write_spilling_checkpoint(appender, std::move(runs));
    }
    if (is_merge_step_due(log, catalog.growth_since_merge())) SF_TRY(pace_merges(appender, runs));
    // A checkpoint that holds only changes builds on the one before it, so opening the file must
    // read every checkpoint back to the last full one. To bound that cost, write a full checkpoint
    // once those since the last full one are together as large as it is.
    const bool is_full =
        coverage == Coverage::full || !last.is_whole || last.total_bytes >= 2 * last.full_bytes;
    TableWriter table{appender, is_full ? Offset{0} : last.frame};
    // The `add_` calls may write a part of the checkpoint, which updates the catalog while these
    // loops iterate over it. That is safe, because the update adds no element to any container that
    // the loops use.
    if (is_full) {
        for (const KeyState& key : catalog.keys()) SF_TRY(table.add_key(key.row()));
        for (const auto& [name, value] : catalog.entries()) SF_TRY(table.add_entry({name, value}));
    } else {
        for (const KeyState* key : catalog.changed_keys()) SF_TRY(table.add_key(key->row()));
        for (const std::string& name : catalog.changed_entries()) {
            SF_TRY(table.add_entry({name, catalog.entry_in_memory(name)}));
        }
    }
    return table.write_part(true, std::move(runs));
}

}  // namespace streamfile::detail
