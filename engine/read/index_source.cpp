#include "engine/read/block_source.hpp"
#include "engine/read/key_cursor.hpp"
#include "format/errors/try.hpp"

#include <queue>

namespace streamfile::detail {
namespace {

/// Merges the blocks of several keys into the order of the file, with a `KeyCursor` for each key.
class IndexSource final : public BlockSource {
public:
    IndexSource(Log& log, Places& places) : log_(log) {
        for (auto& key : places) keys_.push_back({&key, {log, key.name, key.place}});
    }

    Result<std::span<const WantedBlock>> next() override {
        SF_TRY(enter_waiting());
        if (ready_.empty()) {
            // All keys are read up to the same end of the log. Otherwise one key's later blocks
            // could be listed before another's earlier ones.
            limit_ = log_.end();
            for (std::size_t index = 0; index < keys_.size(); ++index) waiting_.push_back(index);
            SF_TRY(enter_waiting());
            if (ready_.empty()) return {};
        }
        const std::size_t index = ready_.top().second;
        Key& key = keys_[index];
        wanted_ = {key.place, *SF_TRY(key.cursor.peek())};
        key.cursor.pop();
        ready_.pop();
        waiting_.push_back(index);
        return std::span{&wanted_, 1};
    }

    ByteSource& bytes() override { return log_.file(); }

private:
    struct Key {
        KeyPlace* place;
        KeyCursor cursor;
    };
    /// The offset of a key's next block, and the key's index in `keys_`.
    using Ready = std::pair<Offset, std::size_t>;

    /// Looks up the next block of each key in `waiting_`, and queues it in `ready_` if it lies
    /// before `limit_`.
    Result<void> enter_waiting() {
        for (; !waiting_.empty(); waiting_.pop_back()) {
            Key& key = keys_[waiting_.back()];
            const BlockRef* block = SF_TRY(key.cursor.peek());
            key.place->has_lost_row = key.cursor.has_lost_row();
            if (block != nullptr && block->frame < limit_)
                ready_.emplace(block->offset, waiting_.back());
        }
        return {};
    }

    Log& log_;
    std::vector<Key> keys_;
    std::priority_queue<Ready, std::vector<Ready>, std::greater<>> ready_;
    /// The indexes in `keys_` of the keys whose next block is still to be looked up.
    std::vector<std::size_t> waiting_;
    /// The end of the log when `ready_` last ran empty.
    Offset limit_{};
    WantedBlock wanted_;
};

}  // namespace

std::unique_ptr<BlockSource> make_index_source(Log& log, Places& places) {
    return std::make_unique<IndexSource>(log, places);
}

}  // namespace streamfile::detail
