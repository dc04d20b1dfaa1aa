#include "engine/write/checkpoint.hpp"

#include "format/bytes/checksum.hpp"
#include "format/errors/try.hpp"

namespace streamfile::detail {
namespace {

constexpr std::uint64_t interval_blocks = std::uint64_t{64} << 10;
/// A checkpoint is written in parts, so that it takes little memory however many keys there are.
constexpr std::size_t part_bytes = std::size_t{1} << 20;

class CheckpointWriter {
public:
    CheckpointWriter(const Catalog& catalog, Appender& appender, Offset parent)
        : catalog_(catalog), appender_(appender), parent_(parent) {}

    Result<void> add_key(const KeyState& key) {
        if (key.recent().empty()) {
            encode_key_row(key.row, rows_);
        } else {
            encode_key_row(add_runs(key.row, key.recent()), rows_);
        }
        return write_if_full();
    }

    Result<void> add_entry(std::string_view name) {
        entries_.push_back({name, catalog_.entry(name)});
        entry_bytes_ += name.size() + entries_.back().value.value_or("").size();
        return write_if_full();
    }

    Result<void> write_part(bool is_last) {
        if (runs_.size() > 0) {
            index_->index_bytes = static_cast<std::uint32_t>(runs_.size());
            index_->contents = fold_contents(0, checksum(runs_.view()));
            SF_TRY(appender_.write(runs_.view()));
        }
        Buffer table;
        encode_table_head({parent_, is_last, catalog_.doubt()}, table);
        table.bytes(rows_.view());
        Frame& frame = appender_.begin(FrameKind::table);
        frame.table = table.view();
        frame.entries = std::exchange(entries_, {});
        parent_ = frame.start.offset;
        runs_.clear();
        rows_.clear();
        entry_bytes_ = 0;
        return appender_.write({});
    }

private:
    /// Encodes index runs for the blocks, and returns the key's row with those runs in it.
    KeyRow add_runs(const KeyRow& before, std::span<const BlockRef> blocks) {
        if (runs_.size() == 0) {
            index_ = &appender_.begin(FrameKind::index);
            runs_offset_ = appender_.place_body();
        }
        std::uint64_t run_count = before.run_count;
        std::vector<IndexLink> roots = before.roots.unpack();
        while (!blocks.empty()) {
            const std::size_t count = std::min(blocks.size(), max_run_blocks);
            append_run(before.key, blocks.first(count), run_count, roots, runs_offset_, runs_);
            blocks = blocks.subspan(count);
        }
        return {before.key,        before.floor, before.next,       before.held,
                before.last_frame, run_count,    PackedLinks{roots}};
    }

    Result<void> write_if_full() {
        if (runs_.size() + rows_.size() + entry_bytes_ < part_bytes) return {};
        return write_part(false);
    }

    const Catalog& catalog_;
    Appender& appender_;
    Offset parent_;
    Frame* index_ = nullptr;
    Offset runs_offset_{};
    Buffer runs_;
    Buffer rows_;
    std::vector<Entry> entries_;
    std::size_t entry_bytes_ = 0;
};

}  // namespace

bool is_checkpoint_due(const Appender& appender) {
    const Catalog& catalog = appender.log().own_catalog();
    return appender.end() - catalog.checkpoint().end >= appender.log().tuning().checkpoint_bytes ||
           catalog.recent_blocks() >= interval_blocks;
}

Result<void> write_checkpoint(Appender& appender, Coverage coverage) {
    SF_ASSERT(appender.is_idle());
    Log& log = appender.log();
    const Catalog& catalog = log.own_catalog();
    const TableSeries last = catalog.checkpoint();
    if (log.slot().checkpoint < last.frame) {
        SF_TRY(log.sync_through(last.end));
        SF_TRY(log.write_synced_mark(false));
    }
    // A checkpoint that holds only changes builds on the one before it, so opening the file must
    // read every checkpoint back to the last full one. To bound that cost, write a full checkpoint
    // once those since the last full one are together as large as it is.
    const bool is_full =
        coverage == Coverage::full || !last.is_whole || last.total_bytes >= 2 * last.full_bytes;
    CheckpointWriter writer{catalog, appender, is_full ? Offset{0} : last.frame};
    // The `add_` calls may write a part of the checkpoint, which updates the catalog while these
    // loops iterate over it. That is safe, because the update adds no element to any container that
    // the loops use.
    if (is_full) {
        for (const KeyState& key : catalog.keys()) SF_TRY(writer.add_key(key));
        for (const auto& entry : catalog.entries()) SF_TRY(writer.add_entry(entry.first));
    } else {
        for (const KeyState* key : catalog.changed_keys()) SF_TRY(writer.add_key(*key));
        for (const std::string& name : catalog.changed_entries()) SF_TRY(writer.add_entry(name));
    }
    return writer.write_part(true);
}

}  // namespace streamfile::detail
