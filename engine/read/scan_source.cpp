#include "engine/read/block_source.hpp"
#include "engine/read/key_cursor.hpp"
#include "format/try.hpp"

namespace streamfile::detail {
namespace {

class ScanSource final : public BlockSource {
public:
    ScanSource(Log& log, Places& places, Place new_key, Offset start)
        : log_(log),
          places_(places),
          new_key_(new_key),
          walk_(log.file(), log.header().salt, start) {}

    Result<std::optional<WantedBlock>> next() override {
        while (taken_ == listed_.size()) {
            listed_.clear();
            taken_ = 0;
            if (holes_ && walk_.extent().end >= std::min(horizon_, limit_)) {
                listed_ = SF_TRY(look_up(*holes_));
                holes_.reset();
                continue;
            }
            if (walk_.extent().end >= limit_) limit_ = log_.end();
            const FrameWalk::Step step = SF_TRY(walk_.next(limit_));
            if (step == FrameWalk::Step::end) return std::nullopt;
            if (step == FrameWalk::Step::frame) {
                list(walk_.frame());
            } else if (holes_) {
                holes_->end = walk_.extent().end;
            } else {
                holes_ = walk_.extent();
                horizon_ = log_.inspect([](const Catalog& catalog) { return catalog.horizon(); });
            }
        }
        return listed_[taken_++];
    }

private:
    void list(const Frame& frame) {
        for (const auto& [key, ref] : frame.blocks) {
            name_ = key;
            auto& place = *places_.try_emplace(name_, new_key_).first;
            if (ref.last() >= place.second.next) listed_.push_back({&place, ref});
        }
    }

    /// The index knows the blocks of a frame whose header is gone, and they may well be sound.
    Result<std::vector<WantedBlock>> look_up(Extent hole) {
        log_.inspect([&](const Catalog& catalog) { add_missing_keys(catalog, places_, new_key_); });
        std::vector<WantedBlock> found;
        for (auto& key : places_) {
            for (KeyCursor cursor{log_, key.first, key.second};; cursor.pop()) {
                const BlockRef* block = SF_TRY(cursor.peek());
                if (block == nullptr || block->frame >= hole.end) break;
                if (block->frame >= hole.begin) found.push_back({&key, *block});
            }
        }
        std::ranges::stable_sort(found, {},
                                 [](const WantedBlock& block) { return block.ref.offset; });
        return found;
    }

    Log& log_;
    Places& places_;
    Place new_key_;
    FrameWalk walk_;
    Offset limit_{};
    /// From the first hole to the last that the index was not yet asked about. Before the horizon
    /// holes are many and hold nothing as a rule, so it is asked once, on passing that.
    std::optional<Extent> holes_;
    Offset horizon_{};
    std::vector<WantedBlock> listed_;
    std::size_t taken_ = 0;
    std::string name_;
};

}  // namespace

void add_missing_keys(const Catalog& catalog, Places& places, Place new_key) {
    for (const KeyState& key : catalog.keys()) places.try_emplace(key.row.key, new_key);
}

std::unique_ptr<BlockSource> make_scan_source(Log& log, Places& places, Place new_key,
                                              Offset start) {
    return std::make_unique<ScanSource>(log, places, new_key, start);
}

}  // namespace streamfile::detail
