#include "engine/catalog/catalog.hpp"

#include "format/errors/assert.hpp"
#include "format/file/entry.hpp"
#include "format/text/name.hpp"

namespace streamfile::detail {
namespace {

/// The cost of reading a table frame is counted as its size plus this many bytes. A full checkpoint
/// is written once the table frames that opening must read cost too much. Without this fixed cost
/// for each frame, very many small frames could pile up first.
constexpr std::uint64_t table_weight_bytes = 512;

std::size_t name_and_value_bytes(const Entry& entry) {
    return entry.name.size() + entry.value.value_or("").size();
}

/// Whether the change may let retention free records that it has passed over.
bool restarts_retention(const Entry& entry) {
    return is_in(Space::policy, entry.name) ||
           (!entry.value && (is_in(Space::pin, entry.name) || is_in(Space::pattern, entry.name) ||
                             is_in(Space::exempt, entry.name)));
}

}  // namespace

std::optional<std::string_view> Catalog::entry_in_memory(std::string_view name) const {
    const auto found = entries_.find(name);
    if (found == entries_.end()) return std::nullopt;
    return found->second;
}

std::vector<std::string> Catalog::partial_keys() const {
    std::vector<std::string> names;
    for (const KeyState* key : partial_keys_) {
        if (key->is_partial()) names.emplace_back(name_of(*key));
    }
    return names;
}

std::uint64_t Catalog::table_bytes() const {
    return keys_.size() * typical_row_bytes + name_and_value_bytes_;
}

std::uint64_t Catalog::run_bytes() const {
    if (!runs_) return 0;
    std::uint64_t size_bytes = 0;
    for (const ListedRun& listed : *runs_) {
        size_bytes += listed.run.size_bytes + (listed.merge ? listed.merge->output.size_bytes : 0);
    }
    return size_bytes;
}

bool Catalog::has_dropped(const Frame& frame) const {
    // Pages after the last checkpoint may belong to one that is still being written.
    if (frame.kind != FrameKind::pages || frame.start.offset > checkpoint_.frame) return false;
    return !runs_ || std::ranges::none_of(*runs_, [&](const ListedRun& listed) {
        return listed.run.id == frame.run || (listed.merge && listed.merge->output.id == frame.run);
    });
}

Offset Catalog::hole_limit() const {
    const auto numbers = decode_numbers<1>(entry_in_memory(hole_limit_name).value_or(""));
    return Offset{numbers ? numbers->front() : 0};
}

template <class Update>
void Catalog::recount(KeyState& key, const Update& update) {
    if (key.is_partial()) return update();
    sums_.subtract(key.row());
    update();
    sums_.add(key.row());
}

KeyState& Catalog::find_or_add(std::string_view key) {
    if (KeyState* found = keys_.find(key)) return *found;
    name_and_value_bytes_ += key.size();
    KeyState& added = keys_.add({key, runs_ != nullptr});
    if (added.is_partial()) {
        if (partial_key_count_++ == 0) partial_keys_.clear();
        partial_keys_.push_back(&added);
    }
    return added;
}

KeyState& Catalog::change(std::string_view key) {
    KeyState& state = find_or_add(key);
    if (!std::exchange(state.changed, true)) changed_keys_.push_back(&state);
    return state;
}

const KeyRow& Catalog::complete(KeyRow& stored) {
    KeyState* key = keys_.find(stored.key);
    if (key == nullptr) return stored;
    if (key->is_partial()) {
        RowSums sums = sums_;
        sums.subtract(stored);
        doubt_.sequences = excess(doubt_.sequences, key->complete(std::move(stored)));
        sums.add(key->row());
        sums_ = sums;
        --partial_key_count_;
    }
    return key->row();
}

void Catalog::raise_floor(const Entry& entry, Offset frame) {
    const std::string_view name = entry.name.substr(1);
    const auto raised = decode_floor_change(entry.value.value_or(""));
    if (!raised || !is_name(name)) return;
    KeyState& key = change(name);
    recount(key, [&] { key.raise_floor(*raised, frame); });
    blocks_.greatest_next = std::max(blocks_.greatest_next, raised->floor);
    last_retention_change_ = frame;
}

void Catalog::store_entry(const Entry& entry) {
    if (is_in(Space::row, entry.name)) return;
    const auto change_size = [&](std::uint64_t old_bytes, std::uint64_t new_bytes) {
        name_and_value_bytes_ += new_bytes - old_bytes;
        if (is_resident(entry.name)) resident_bytes_ += new_bytes - old_bytes;
    };
    auto found = entries_.lower_bound(entry.name);
    if (found == entries_.end() || found->first != entry.name) {
        found = entries_.emplace_hint(found, entry.name, std::nullopt);
        has_met_policy_ |= is_in(Space::policy, entry.name);
    } else {
        change_size(name_and_value_bytes({found->first, found->second}), 0);
    }
    // After damage, a later table may yet bring runs that this catalog has missed.
    const bool may_have_runs = runs_ || (has_met_damage_ && format_ != Format::one);
    if (!entry.value && (!may_have_runs || is_resident(entry.name))) {
        entries_.erase(found);
        return;
    }
    found->second = entry.value;
    change_size(0, name_and_value_bytes(entry));
}

void Catalog::note_exemption(const Entry& entry) {
    if (!is_in(Space::policy, entry.name) && !is_in(Space::exempt, entry.name)) return;
    if (!is_name(entry.name.substr(1))) return;
    KeyState& key = change(entry.name.substr(1));
    recount(key, [&] { key.note_exemption(entry); });
}

void Catalog::change_entry(const Entry& entry) {
    store_entry(entry);
    note_exemption(entry);
    if (!changed_entries_.contains(entry.name)) changed_entries_.emplace(entry.name);
}

void Catalog::add_block(KeyState& key, const BlockRef& ref) {
    if (key.is_partial() || !key.row().is_in_use() || ref.first != key.row().next || ref.is_gap()) {
        return recount(key,
                       [&] { doubt_.sequences = excess(doubt_.sequences, key.add_block(ref)); });
    }
    const std::uint64_t before_bytes = key.row().held.stored_bytes;
    key.add_block(ref);
    sums_.add_records(key.row(), ref.count, key.row().held.stored_bytes - before_bytes);
}

void Catalog::apply(const Frame& frame) {
    SF_ASSERT(frame.start.offset == end_.offset);
    end_ = frame.end;
    if (frame.kind == FrameKind::table) {
        auto table = decode_table(frame.table, format_, frame.start.offset);
        if (table) apply_table(frame, *table, false);
        return;
    }
    for (const Entry& entry : frame.entries) {
        if (is_in(Space::floor, entry.name)) {
            raise_floor(entry, frame.start.offset);
            continue;
        }
        change_entry(entry);
        const bool restarts = restarts_retention(entry);
        if (restarts && entries_.contains(retention_progress_name)) {
            change_entry({retention_progress_name, std::nullopt});
        }
        if (restarts || entry.name == retention_progress_name) {
            last_retention_change_ = frame.start.offset;
        }
    }
    for (const FrameBlock& block : frame.blocks) add_block(change(block.key), block.ref);
    blocks_.add(frame);
    recent_blocks_ += frame.blocks.size();
}

bool Catalog::load(const Frame& frame) {
    auto table = decode_table(frame.table, format_, frame.start.offset);
    if (!table) return false;
    end_ = frame.end;
    doubt_ = table->head.doubt;
    last_retention_change_ =
        format_ == Format::one ? frame.start.offset : table->head.last_retention_change;
    apply_table(frame, *table, true);
    return true;
}

void Catalog::apply_table(const Frame& frame, Table& table, bool has_news) {
    TableHead& head = table.head;
    if (head.doubt != doubt_) {
        has_met_damage_ = true;
        doubt_ = {std::max(doubt_.offset, head.doubt.offset),
                  std::max(doubt_.sequences, head.doubt.sequences),
                  std::max(doubt_.entries, head.doubt.entries)};
    }
    if (has_met_damage_) last_retention_change_ = frame.start.offset;
    // The entries of a frame that this handle has just written are views of `entries_`, so those
    // must live until they are copied.
    Entries earlier;
    const SharedRuns earlier_runs = runs_;
    if (format_ != Format::one) {
        // A full table holds all that is not in its runs, and so replaces what is in memory.
        if (head.parent == Offset{0}) {
            earlier.swap(entries_);
            keys_.clear();
            changed_keys_.clear();
            partial_keys_.clear();
            name_and_value_bytes_ = resident_bytes_ = partial_key_count_ = 0;
            has_news = true;
        }
        if (head.runs.empty()) {
            runs_.reset();
        } else if (!runs_ || *runs_ != head.runs) {
            runs_ = std::make_shared<const RunList>(std::move(head.runs));
        }
    }
    for (const Entry& entry : has_news ? std::span{frame.entries} : std::span<const Entry>{}) {
        store_entry(entry);
        if (format_ == Format::one) note_exemption(entry);
    }
    for (KeyRow& row : table.rows) {
        // A row normally repeats what the catalog already knows from the data frames. After damage
        // the two may differ, so the key is then marked as changed, which makes the next checkpoint
        // include it.
        KeyState& key = has_met_damage_ ? change(row.key) : find_or_add(row.key);
        if (key.is_partial()) --partial_key_count_;
        recount(key, [&] { key.replace(std::move(row), format_); });
    }
    if (format_ != Format::one) {
        sums_ = head.sums;
        blocks_ = head.blocks;
    }
    if (earlier_runs && earlier_runs != runs_) spillable_at_merge_bytes_ = spillable_bytes();
    note_table(frame, head);
}

void Catalog::note_table(const Frame& frame, const TableHead& head) {
    TableSeries series{.is_whole = head.parent == Offset{0}};
    if (!series.is_whole && head.parent == last_table_.frame) series = last_table_;
    if (head.parent != Offset{0} && head.parent == checkpoint_.frame) series = checkpoint_;
    series.frame = frame.start.offset;
    series.end = frame.end.offset;
    series.total_bytes += series.end - series.frame + table_weight_bytes;
    series.spillable_bytes = spillable_bytes();
    last_table_ = series;
    if (!head.complete) return;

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
