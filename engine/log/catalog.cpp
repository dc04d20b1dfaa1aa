#include "engine/log/catalog.hpp"

namespace streamfile::detail {
namespace {

/// A read costs about this much beyond its bytes, which keeps chains of small tables short.
constexpr std::uint64_t table_weight_bytes = 512;

std::uint64_t excess(std::uint64_t larger, std::uint64_t smaller) {
    return larger - std::min(larger, smaller);
}

}  // namespace

BlockRef gap_before(const BlockRef& next, Sequence first) {
    return {next.frame, next.offset, first, next.first - first, next.latest, 0};
}

const KeyState* Catalog::find(std::string_view key) const {
    const auto found = by_key_.find(key);
    return found == by_key_.end() ? nullptr : found->second;
}

std::optional<std::string_view> Catalog::entry(std::string_view name) const {
    const auto found = entries_.find(name);
    if (found == entries_.end()) return std::nullopt;
    return found->second;
}

std::uint64_t Catalog::doubted_sequences(const KeyState* key) const {
    return key == nullptr || key->row.last_frame < doubt_.offset ? doubt_.sequences : 0;
}

KeyState& Catalog::change(std::string_view key) {
    auto found = by_key_.find(key);
    if (found == by_key_.end()) {
        KeyState& added = keys_.emplace_back();
        added.row.key = key;
        found = by_key_.emplace(added.row.key, &added).first;
    }
    KeyState& state = *found->second;
    if (!std::exchange(state.changed, true)) changed_keys_.push_back(&state);
    return state;
}

void Catalog::add_block(KeyState& key, const BlockRef& ref) {
    key.recent.push_back(ref);
    key.row.next = ref.last() + 1;
    key.row.last_frame = ref.frame;
    key.row.stored_bytes += ref.size_bytes;
    if (ref.is_gap()) key.row.lost += ref.count;
    ++recent_blocks_;
}

void Catalog::store_entry(const Entry& entry) {
    const auto found = entries_.find(entry.name);
    if (found == entries_.end()) {
        if (entry.value) entries_.emplace(entry.name, *entry.value);
    } else if (entry.value) {
        found->second = *entry.value;
    } else {
        entries_.erase(found);
    }
}

void Catalog::apply(const Frame& frame) {
    end_ = frame.end;
    if (frame.kind == FrameKind::table) {
        if (auto table = decode_table(frame.table, frame.start.offset)) apply_table(frame, *table);
        return;
    }
    for (const auto& [name, ref] : frame.blocks) {
        KeyState& key = change(name);
        // No writer repeats a sequence. `verify` reports a file in which one has.
        if (ref.first < key.row.next) continue;
        if (ref.first > key.row.next) {
            const BlockRef gap = gap_before(ref, key.row.next);
            doubt_.sequences = excess(doubt_.sequences, gap.count);
            add_block(key, gap);
        }
        add_block(key, ref);
    }
    for (const Entry& entry : frame.entries) {
        store_entry(entry);
        if (!changed_entries_.contains(entry.name)) changed_entries_.emplace(entry.name);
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
        KeyState& key = change(row.key);
        // The map looks at the key's bytes, so the row keeps the string it has.
        key.row.floor = row.floor;
        key.row.next = row.next;
        key.row.lost = row.lost;
        key.row.stored_bytes = row.stored_bytes;
        key.row.last_frame = row.last_frame;
        key.row.run_count = row.run_count;
        key.row.roots = std::move(row.roots);
        key.recent = std::vector<BlockRef>{};
    }

    const Offset parent = table.head.parent;
    TableChain chain{.is_whole = parent == Offset{0}};
    if (!chain.is_whole && parent == last_table_.frame) chain = last_table_;
    if (parent != Offset{0} && parent == checkpoint_.frame) chain = checkpoint_;
    chain.frame = frame.start.offset;
    chain.end = frame.end.offset;
    chain.total_bytes += chain.end - chain.frame + table_weight_bytes;
    last_table_ = chain;
    if (!table.head.complete) return;

    if (chain.full_bytes == 0) chain.full_bytes = chain.total_bytes;
    // Until the checkpoint is loaded in its place, this catalog may hold changes that it lacks.
    if (has_met_damage_) chain.is_whole = false;
    checkpoint_ = chain;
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
