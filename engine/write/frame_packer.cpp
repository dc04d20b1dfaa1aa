#include "engine/write/frame_packer.hpp"

#include "engine/log/lookup.hpp"
#include "engine/write/checkpoint.hpp"
#include "format/errors/try.hpp"

namespace streamfile::detail {
namespace {

/// What a block or an entry takes in memory beyond its bytes.
constexpr std::size_t item_overhead_bytes = 64;

}  // namespace

Result<Sequence> FramePacker::next_sequence(std::string_view key) {
    if (const Key* packed = keys_.find(key)) return packed->next;
    return look_at_key(appender_.log(), key,
                       [](const Catalog&, const KeyRow& row) { return row.next; });
}

Result<void> FramePacker::add_block(std::string_view key, const BlockRef& ref,
                                    std::string_view stored, std::uint64_t checksum) {
    Key* packed = keys_.find(key);
    if (packed == nullptr) packed = &keys_.add({std::string{key}});
    packed->next = ref.last() + 1;
    blocks_.push_back({packed->name, ref});
    contents_ = fold_contents(contents_, checksum);
    body_.bytes(stored);
    return count(key.size() + stored.size());
}

Result<void> FramePacker::add_entry(std::string name, std::optional<std::string> value) {
    // A frame's floors take effect before its blocks, so a floor must not join earlier blocks.
    if (is_in(Space::floor, name)) SF_TRY(flush_blocks());
    const std::size_t size_bytes = name.size() + (value ? value->size() : 0);
    entries_.emplace_back(std::move(name), std::move(value));
    return count(size_bytes);
}

Result<void> FramePacker::count(std::size_t size_bytes) {
    size_bytes_ += size_bytes + item_overhead_bytes;
    const Log& log = appender_.log();
    // A step of retention takes whole frames, so a frame must not need more lookups than a step.
    const bool is_full =
        size_bytes_ >= log.tuning().frame_bytes ||
        (log.own_catalog().runs() && keys_.size() >= log.tuning().retention_step_lookups);
    return is_full ? flush() : Result<void>{};
}

Result<void> FramePacker::flush() {
    if (std::exchange(size_bytes_, 0) == 0) return {};
    if (is_checkpoint_due(appender_)) SF_TRY(write_checkpoint(appender_));
    Frame& frame = appender_.begin(FrameKind::data);
    frame.blocks = std::exchange(blocks_, {});
    frame.contents = std::exchange(contents_, 0);
    for (const auto& [name, value] : entries_) frame.entries.push_back({name, value});
    Log& log = appender_.log();
    if (log.header().format != Format::one) frame.time = log.clock().wall();
    SF_TRY(appender_.write(body_.view()));
    keys_.clear();
    body_.clear();
    entries_.clear();
    return {};
}

}  // namespace streamfile::detail
