#include "runtime/persistence/pattern_search.hpp"

#include "engine/log/lookup.hpp"
#include "format/errors/try.hpp"

namespace streamfile::detail {
namespace {

/// The frames are walked while they are fewer bytes than this, plus the bytes for each key.
constexpr std::uint64_t cheap_walk_bytes = std::uint64_t{64} << 20;
constexpr std::uint64_t walk_bytes_per_key = 512;

Result<void> check_no_doubt(Log& log) {
    SF_TRY(complete_keys(log));
    const Doubt doubt = log.inspect([](const Catalog& catalog) { return catalog.doubt(); });
    if (doubt.sequences == 0) return {};
    return fail(ErrorCode::damaged,
                "{} is damaged at byte {}: {} records are lost, and their keys are not known",
                log.path().native(), to_bytes(doubt.offset), doubt.sequences);
}

}  // namespace

PatternSearch::PatternSearch(std::shared_ptr<LiveLog> live, const StoredSubscription& subscription)
    : live_(std::move(live)),
      filter_(subscription.filter),
      row_prefix_(entry_prefix(EntryKind::key_row, subscription.entry.id)),
      rows_(std::in_place, live_, row_prefix_),
      walk_(live_, subscription.entry.pattern.value_or(PatternPosition{}).place) {}

Result<std::optional<PatternSearch::Found>> PatternSearch::next() {
    while (rows_) {
        const OwnedEntry* row = SF_TRY(rows_->next());
        if (row == nullptr) break;
        const std::string_view key = std::string_view{row->name}.substr(row_prefix_.size());
        if (filter_.matches(key)) return Found{key};
    }
    rows_.reset();
    for (bool has_refreshed = false;;) {
        if (keys_) {
            if (const std::optional<Found> found = SF_TRY(next_key())) return found;
        }
        if (must_refresh_) {
            if (has_refreshed) return std::nullopt;
            const auto salt = walk_.place().salt;
            SF_TRY(walk_.refresh());
            has_gap_ |= walk_.place().salt != salt;
            must_refresh_ = false;
            has_refreshed = true;
            if (is_far_behind()) start_on_keys();
            continue;
        }
        const BlockWalk::Step step = SF_TRY(walk_.next());
        must_refresh_ = step == BlockWalk::Step::end;
        if (step == BlockWalk::Step::hole) {
            // The hole may be all that compaction has left of the file.
            const WalkPlace before = walk_.place();
            has_gap_ = true;
            SF_TRY(walk_.refresh());
            if (walk_.place() == before || is_far_behind()) start_on_keys();
        } else if (step == BlockWalk::Step::block && filter_.matches(walk_.block().key)) {
            const auto& [key, ref] = walk_.block();
            return Found{key, ref.first, ref.last() + 1, true};
        }
    }
}

Result<std::optional<PatternSearch::Found>> PatternSearch::next_key() {
    while (keys_) {
        const KeyRow* row = SF_TRY(keys_->next());
        if (row == nullptr) break;
        if (row->floor < row->next && filter_.matches(row->key)) {
            return Found{row->key, row->floor, row->next};
        }
    }
    keys_.reset();
    SF_TRY(live_->with_current(check_no_doubt));
    return std::nullopt;
}

bool PatternSearch::is_far_behind() const {
    const std::uint64_t bytes = walk_.end().frame - walk_.place().frame;
    return bytes > cheap_walk_bytes && (bytes - cheap_walk_bytes) / walk_bytes_per_key >
                                           live_->current()->inspect([](const Catalog& catalog) {
                                               return catalog.sums().keys_in_use;
                                           });
}

void PatternSearch::start_on_keys() {
    place_before_keys_ = walk_.place();
    has_gap_ = true;
    // The scan shows the keys as they are at a later moment, so nothing falls between the two.
    walk_.move_to_end();
    keys_.emplace(live_, filter_.pattern.prefix());
}

void PatternSearch::skip(WalkPlace from, WalkPlace to) {
    const WalkPlace at = walk_.place();
    const bool is_within = at.salt == from.salt && from.frame <= at.frame && at.frame < to.frame;
    if (must_refresh_ && is_within && to.salt == at.salt) walk_.move_to(to);
}

}  // namespace streamfile::detail
