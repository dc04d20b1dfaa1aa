#include "engine/catalog/catalog.hpp"

#include "format/errors/assert.hpp"
#include "format/file/retention_entry.hpp"
#include "format/text/name.hpp"

namespace streamfile::detail {
namespace {

/// The cost of reading a table frame is counted as its size plus this many bytes. A full checkpoint
/// is written once the table frames that opening must read cost too much. Without this fixed cost
/// for each frame, very many small frames could pile up first.
constexpr std::uint64_t table_weight_bytes = 512;
/// The typical size of a row in a table, not counting the name of its key.
constexpr std::uint64_t typical_row_bytes = 144;

}  // namespace

BlockRef gap_before(const BlockRef& next, Sequence first) {
    SF_ASSERT(first < next.first);
    // The gap's time must not be `Timestamp::min()`, because that value marks a gap that a repair
    // has written off.
    const Timestamp latest = std::max(next.latest, Timestamp::min() + Timestamp::duration{1});
    return {next.frame, next.offset, first, next.first - first, latest, 0};
}

std::optional<std::string_view> Catalog::entry(std::string_view name) const {
    const auto found = entries_.find(name);
    if (found == entries_.end()) return std::nullopt;
    return found->second;
}

std::ranges::subrange<Catalog::Entries::const_iterator> Catalog::entries(
    std::string_view prefix) const {
    const auto first = entries_.lower_bound(prefix);
    return {first, std::find_if(first, entries_.end(), [&](const auto& entry) {
                return !entry.first.starts_with(prefix);
            })};
}

std::uint64_t Catalog::table_bytes() const {
    return keys_.size() * typical_row_bytes + sums_.key_bytes + sums_.entry_bytes;
}

Offset Catalog::hole_limit() const {
    const auto numbers = decode_numbers<1>(entry(hole_limit_name).value_or(""));
    return Offset{numbers ? numbers->front() : 0};
}

bool Catalog::is_exempt(std::string_view key) const {
    return !entries_.empty() && (entries_.contains(entry_name(Space::policy, key)) ||
                                 entries_.contains(entry_name(Space::exempt, key)));
}

template <class Update>
void Catalog::recount(KeyState& key, const Update& update) {
    const auto count = [&](std::uint64_t sign) {
        sums_.stored_bytes += sign * key.row.held.stored_bytes;
        if (!key.is_exempt) sums_.shared_bytes += sign * key.row.held.stored_bytes;
        sums_.freed_sequences += sign * (key.row.floor - 1);
    };
    // Subtract the key from the sums, update it, and add it back. In unsigned arithmetic,
    // UINT64_MAX acts as -1.
    count(UINT64_MAX);
    update();
    count(1);
}

std::uint64_t Catalog::doubted_sequences(const KeyState* key) const {
    return key == nullptr || key->row.last_frame < doubt_.offset ? doubt_.sequences : 0;
}

KeyState& Catalog::find_or_add(std::string_view key) {
    if (KeyState* found = keys_.find(key)) return *found;
    KeyState added;
    added.row.key = key;
    added.is_exempt = is_exempt(key);
    sums_.key_bytes += key.size();
    return keys_.add(std::move(added));
}

KeyState& Catalog::change(std::string_view key) {
    KeyState& state = find_or_add(key);
    if (!std::exchange(state.changed, true)) changed_keys_.push_back(&state);
    return state;
}

void Catalog::add_block(KeyState& key, const BlockRef& ref) {
    SF_ASSERT(key.changed);
    if (!key.unindexed) key.unindexed = std::make_unique<std::vector<BlockRef>>();
    key.unindexed->push_back(ref);
    key.row.next = ref.last() + 1;
    key.row.last_frame = ref.frame;
    recount(key, [&] { key.row.held.add(key.row.key, ref); });
    ++recent_blocks_;
}

void Catalog::raise_floor(const Entry& entry) {
    const std::string_view name = entry.name.substr(1);
    const auto raised = decode_floor_change(entry.value.value_or(""));
    if (!raised || !is_name(name)) return;
    KeyState& key = change(name);
    KeyRow& row = key.row;
    if (raised->floor < row.floor) return;
    recount(key, [&] {
        row.floor = raised->floor;
        row.next = std::max(row.next, row.floor);
        row.held = row.floor == row.next ? Holdings{} : raised->left;
        row.held.lost = std::min(row.held.lost, row.next - row.floor);
        row.held.written_off = std::min(row.held.written_off, row.next - row.floor - row.held.lost);
    });
    if (row.floor < row.next) return;
    row.run_count = 0;
    row.roots = {};
    key.unindexed.reset();
}

void Catalog::store_entry(const Entry& entry) {
    const auto found = entries_.find(entry.name);
    SF_ASSERT(found == entries_.end() ||
              sums_.entry_bytes >= found->first.size() + found->second.size());
    if (found != entries_.end()) sums_.entry_bytes -= found->first.size() + found->second.size();
    if (entry.value) sums_.entry_bytes += entry.name.size() + entry.value->size();
    if (found == entries_.end()) {
        if (entry.value) entries_.emplace(entry.name, *entry.value);
    } else if (entry.value) {
        found->second = *entry.value;
    } else {
        entries_.erase(found);
    }
    if (!is_in(Space::policy, entry.name) && !is_in(Space::exempt, entry.name)) return;
    if (KeyState* key = keys_.find(entry.name.substr(1))) {
        recount(*key, [&] { key->is_exempt = is_exempt(key->row.key); });
    }
}

void Catalog::apply(const Frame& frame) {
    SF_ASSERT(frame.start.offset == end_.offset);
    end_ = frame.end;
    if (frame.kind == FrameKind::table) {
        if (auto table = decode_table(frame.table, frame.start.offset)) apply_table(frame, *table);
        return;
    }
    for (const Entry& entry : frame.entries) {
        if (is_in(Space::floor, entry.name)) {
            raise_floor(entry);
            continue;
        }
        store_entry(entry);
        if (!changed_entries_.contains(entry.name)) changed_entries_.emplace(entry.name);
    }
    for (const auto& [name, ref] : frame.blocks) {
        KeyState& key = change(name);
        // A block that starts below the key's next sequence repeats sequences, so it is ignored
        // here, and `verify` reports it. But if the key holds no records, the block need only end
        // at or after that sequence. This is because copying a file sets each key's floor before it
        // adds the blocks, and the floor may lie inside the first block.
        const bool is_first = key.row.floor == key.row.next && !ref.is_gap();
        if ((is_first ? ref.last() : ref.first) < key.row.next) continue;
        if (ref.first > key.row.next) {
            const BlockRef gap = gap_before(ref, key.row.next);
            doubt_.sequences = excess(doubt_.sequences, gap.count);
            add_block(key, gap);
        }
        add_block(key, ref);
    }
}

bool Catalog::load(const Frame& frame) {
    auto table = decode_table(frame.table, frame.start.offset);
    if (!table) return false;
    end_ = frame.end;
    doubt_ = table->head.doubt;
    for (const Entry& entry : frame.entries) store_entry(entry);
    apply_table(frame, *table);
    return true;
}

void Catalog::apply_table(const Frame& frame, Table& table) {
    if (const Doubt& theirs = table.head.doubt; theirs != doubt_) {
        has_met_damage_ = true;
        doubt_ = {std::max(doubt_.offset, theirs.offset),
                  std::max(doubt_.sequences, theirs.sequences),
                  std::max(doubt_.entries, theirs.entries)};
    }
    for (KeyRow& row : table.rows) {
        // A row normally repeats what the catalog already knows from the data frames. After damage
        // the two may differ, so the key is then marked as changed, which makes the next checkpoint
        // include it.
        KeyState& key = has_met_damage_ ? change(row.key) : find_or_add(row.key);
        // The row is copied field by field, so that `key.row.key` is not replaced. Other code may
        // hold views of that string.
        recount(key, [&] {
            key.row.floor = row.floor;
            key.row.held = row.held;
        });
        key.row.next = row.next;
        key.row.last_frame = row.last_frame;
        key.row.run_count = row.run_count;
        key.row.roots = std::move(row.roots);
        key.unindexed.reset();
    }

    const Offset parent = table.head.parent;
    TableSeries series{.is_whole = parent == Offset{0}};
    if (!series.is_whole && parent == last_table_.frame) series = last_table_;
    if (parent != Offset{0} && parent == checkpoint_.frame) series = checkpoint_;
    series.frame = frame.start.offset;
    series.end = frame.end.offset;
    series.total_bytes += series.end - series.frame + table_weight_bytes;
    last_table_ = series;
    if (!table.head.complete) return;

    if (series.full_bytes == 0) series.full_bytes = series.total_bytes;
    // After damage, this catalog may hold changes that the checkpoint just applied lacks. The lists
    // of changed keys and entries are cleared below, so a checkpoint of changes alone would leave
    // those changes out too. The next checkpoint must therefore be a full one, unless recovery
    // first replaces this catalog by loading a checkpoint.
    if (has_met_damage_) series.is_whole = false;
    checkpoint_ = series;
    for (KeyState* key : changed_keys_) key->changed = false;
    changed_keys_ = std::vector<KeyState*>{};
    changed_entries_.clear();
    recent_blocks_ = 0;
}

void Catalog::skip_hole(const LogEnd& resume) {
    has_met_damage_ = true;
    holes_.push_back({end_.offset, resume.offset});
    if (const auto lost = excess(resume.totals.sequences, end_.totals.sequences); lost > 0) {
        doubt_.offset = end_.offset;
        doubt_.sequences = std::min(doubt_.sequences + lost, max_number);
    }
    doubt_.entries =
        std::min(doubt_.entries + excess(resume.totals.entries, end_.totals.entries), max_number);
    end_ = resume;
}

}  // namespace streamfile::detail
