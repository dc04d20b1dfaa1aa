#include "engine/write/draft.hpp"

#include "format/errors/assert.hpp"
#include "format/file/value.hpp"

namespace streamfile::detail {
namespace {

/// What a block or an entry takes in memory beyond its bytes.
constexpr std::size_t overhead_bytes = 256;
constexpr std::size_t usual_blocks = 16;
constexpr std::size_t kept_builder_bytes = std::size_t{3} << 20;

}  // namespace

void Draft::reset(std::uint64_t number) {
    // Keep for reuse as many block builders as the previous draft needed, or as a usual frame does.
    // Keep none if a large commit has made them take much memory.
    blocks_.resize(std::max(block_count_, std::min(blocks_.size(), usual_blocks)));
    std::size_t capacity_bytes = 0;
    for (const auto& block : blocks_) capacity_bytes += block->capacity_bytes() + overhead_bytes;
    if (capacity_bytes > kept_builder_bytes) blocks_.clear();
    keys_.clear();
    entries_.clear();
    block_count_ = size_bytes_ = 0;
    end.reset();
    is_durable = is_submitted = false;
    purpose = Purpose::metadata;
    status = std::make_shared<FrameStatus>();
    status->number = number;
}

BlockBuilder& Draft::add_block() {
    if (block_count_ == blocks_.size()) blocks_.push_back(std::make_unique<BlockBuilder>());
    size_bytes_ += overhead_bytes;
    return *blocks_[block_count_++];
}

void Draft::add_gap(Key& key, Timestamp now) {
    add_block().reset_as_gap(key.name, key.next, key.doubted,
                             key.is_doubt_written_off ? Timestamp::min() : now);
    key.next += std::exchange(key.doubted, 0);
    key.block = nullptr;
}

Sequence Draft::add_record(Key& key, const PendingRecord& pending, Timestamp now) {
    const Record& record = pending.record;
    if (key.block == nullptr || !key.block->has_room_for(record, key.block_bytes)) {
        key.block = &add_block();
        key.block->reset(key.name, key.next);
    }
    SF_ASSERT(!end);
    size_bytes_ += key.block->add(record, pending.timestamp_at(now));
    return key.next++;
}

void Draft::add_entry(const Entry& entry) {
    std::optional<std::string> value{entry.value};
    if (value && can_expire(entry.name)) stamp_value(*value, time);
    entries_.insert_or_assign(std::string{entry.name}, std::move(value));
    size_bytes_ += entry.name.size() + entry.value.value_or("").size() + overhead_bytes;
}

std::optional<Entry> Draft::find_entry(std::string_view name) const {
    const auto found = entries_.find(name);
    if (found == entries_.end()) return std::nullopt;
    return Entry{found->first, found->second};
}

bool Draft::has_entry_under(std::string_view prefix) const {
    const auto found = entries_.lower_bound(prefix);
    return found != entries_.end() && found->first.starts_with(prefix);
}

void Draft::describe(Frame& frame, Compressor* compressor) {
    for (const auto& block : blocks()) {
        block->seal(compressor);
        frame.blocks.push_back({block->key(), block->ref()});
        frame.contents = fold_contents(frame.contents, block->sealed_checksum());
    }
    for (const auto& [name, value] : entries_) frame.entries.push_back({name, value});
}

}  // namespace streamfile::detail
