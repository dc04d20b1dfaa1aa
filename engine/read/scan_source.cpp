#include "engine/log/catalog_scan.hpp"
#include "engine/read/block_source.hpp"
#include "engine/read/key_cursor.hpp"
#include "engine/read/prefetcher.hpp"
#include "format/errors/try.hpp"

#include <unordered_map>

namespace streamfile::detail {
namespace {

/// Lists the blocks of all keys by walking the frames. Where the walk meets a hole, it uses the
/// index to find any blocks that lie in the hole.
class ScanSource final : public BlockSource {
public:
    ScanSource(Log& log, Pattern pattern, Places& places, Place new_key, Offset start)
        : log_(log),
          pattern_(std::move(pattern)),
          places_(places),
          new_key_(new_key),
          bytes_(log),
          walk_(bytes_, log.header().salt, start),
          hole_limit_(current_hole_limit()) {}

    Result<std::span<const WantedBlock>> next() override {
        if (std::exchange(has_returned_, false)) listed_.clear();
        // The holes come before what a failed call has listed.
        if (!listed_.empty() && holes_) SF_TRY(list_holes());
        while (listed_.empty()) {
            if (holes_ && walk_.extent().end >= std::min(hole_limit_, limit_)) {
                SF_TRY(list_holes());
                continue;
            }
            if (walk_.extent().end >= limit_) limit_ = log_.end();
            const FrameWalk::Step step = SF_TRY(walk_.next(limit_));
            if (step == FrameWalk::Step::end) break;
            if (step == FrameWalk::Step::frame) {
                if (list(walk_.frame()) && holes_) SF_TRY(list_holes());
                // Frames of one record are far cheaper to list many at a time.
                while (!holes_ && walk_.next_short(limit_)) list(walk_.frame());
            } else if (holes_) {
                holes_->end = walk_.extent().end;
            } else {
                holes_ = walk_.extent();
                hole_limit_ = current_hole_limit();
            }
        }
        has_returned_ = true;
        return listed_;
    }

    ByteSource& bytes() override { return bytes_; }

private:
    [[nodiscard]] Offset current_hole_limit() const {
        return log_.inspect([](const Catalog& catalog) { return catalog.hole_limit(); });
    }

    /// Adds the frame's wanted blocks to `listed_`. Returns true if one of them skips sequences of
    /// its key, in which case the missing blocks may lie in `holes_`. For a frame at or past the
    /// hole limit it always returns false, because `next` has by then looked up every hole that the
    /// walk has passed.
    bool list(const Frame& frame) {
        bool has_skipped = false;
        for (const auto& [name, ref] : frame.blocks) {
            if (!pattern_.matches(name)) continue;
            KeyPlace& key = find_or_add(places_, name, new_key_);
            if (ref.last() < key.place.next) continue;
            listed_.push_back({&key, ref});
            if (frame.start.offset >= hole_limit_) continue;
            const Sequence expected = std::exchange(listed_next_[&key], ref.last() + 1);
            has_skipped |= ref.first > std::max(expected, key.place.next);
        }
        return has_skipped;
    }

    /// Asks the index for the blocks in `holes_`, and puts them at the front of `listed_`. A frame
    /// whose header is damaged looks like a hole, but its blocks may well be sound.
    Result<void> list_holes() {
        const Extent hole = holes_.value_or(Extent{});
        SF_TRY(add_missing_keys(log_, pattern_, places_, new_key_));
        std::vector<WantedBlock> found;
        for (auto& key : places_) {
            for (KeyCursor cursor{log_, key.name, key.place};; cursor.pop()) {
                const BlockRef* block = SF_TRY(cursor.peek());
                if (block == nullptr || block->frame >= hole.end) break;
                if (block->frame >= hole.begin) found.push_back({&key, *block});
            }
        }
        std::ranges::stable_sort(found, {},
                                 [](const WantedBlock& block) { return block.ref.offset; });
        listed_.insert(listed_.begin(), found.begin(), found.end());
        holes_.reset();
        return {};
    }

    Log& log_;
    Pattern pattern_;
    Places& places_;
    Place new_key_;
    Prefetcher bytes_;
    FrameWalk walk_;
    /// The offset at which the walk stops. Whenever the walk reaches it, it is moved to the current
    /// end of the log.
    Offset limit_{};
    /// One extent that covers all the holes which the walk has passed and `list_holes` has not yet
    /// looked up in the index. Before the hole limit, retention leaves many holes, and they rarely
    /// hold a wanted block. So there the lookup is put off until a key skips sequences, or the walk
    /// reaches the hole limit or the end of the log.
    std::optional<Extent> holes_;
    Offset hole_limit_;
    /// For each key, the sequence that follows its last listed block. It is updated only while the
    /// walk is before the hole limit, where `list` uses it to notice skipped sequences.
    std::unordered_map<const KeyPlace*, Sequence> listed_next_;
    std::vector<WantedBlock> listed_;
    /// Whether `next` has returned `listed_`, as opposed to failing while it made that.
    bool has_returned_ = false;
};

}  // namespace

Result<void> add_missing_keys(Log& log, const Pattern& pattern, Places& places, Place new_key) {
    // Damaged pages are passed over, because the walk finds the blocks of their keys all the same.
    const auto add = [&](const KeyRow& row) {
        if (pattern.matches(row.key)) find_or_add(places, row.key, new_key);
        return Result<void>{};
    };
    SF_TRY(for_each_key(log, add, pattern.prefix()));
    return {};
}

std::unique_ptr<BlockSource> make_scan_source(Log& log, const Pattern& pattern, Places& places,
                                              Place new_key, Offset start) {
    return std::make_unique<ScanSource>(log, pattern, places, new_key, start);
}

}  // namespace streamfile::detail
