#include "runtime/persistence/lag.hpp"

#include "format/errors/try.hpp"
#include "runtime/persistence/pattern_search.hpp"

#include <unordered_map>

namespace streamfile::detail {
namespace {

/// `count_lag` keeps the positions of this many keys.
constexpr std::size_t cached_positions = 4096;

}  // namespace

Result<std::uint64_t> count_lag(const StoredSubscription& subscription, std::uint64_t enough) {
    Handle& handle = *subscription.handle;
    if (!subscription.entry.pattern) {
        const std::string& key = subscription.entry.key;
        const KeyRange held = SF_TRY(handle.range(key));
        return SF_TRY(subscription.load_position(key))
            .position.settled.count_missing(held.floor, held.next);
    }
    struct Counted {
        KeyPosition position;
        Sequence floor = 1;
    };
    std::unordered_map<std::string, Counted> cache;
    std::uint64_t lag = 0;
    const auto count = [&](std::string_view key, Sequence first, Sequence end) -> Result<void> {
        if (cache.size() >= cached_positions) cache.clear();
        const auto [known, is_new] = cache.try_emplace(std::string{key});
        auto& [position, floor] = known->second;
        if (is_new) {
            position = SF_TRY(subscription.load_position(key)).position;
            floor = SF_TRY(handle.range(key)).floor;
        }
        // What lies below the delivery limit is counted for the key's row.
        const Sequence limit = position.delivery_limit;
        lag += end == 0 ? position.settled.count_missing(floor, limit)
                        : position.settled.count_missing(std::max({first, floor, limit}), end);
        return {};
    };
    const WalkPlace end = BlockWalk{SF_TRY(handle.live()), {}}.end();
    for (PatternSearch search{SF_TRY(handle.live()), subscription}; lag < enough;) {
        const WalkPlace before = search.place();
        const Result<std::optional<PatternSearch::Found>> next = search.next();
        if (!next && next.error().code == ErrorCode::damaged) continue;
        const std::optional<PatternSearch::Found> found = SF_TRY(next);
        if (!found) break;
        const bool has_started_over =
            search.place().salt != before.salt || search.place().frame < before.frame;
        if (has_started_over || (found->end != 0 && !found->is_block)) {
            // The search may come to records again that it has counted. The keys cover them all.
            lag = 0;
            SF_TRY(for_each_key(
                handle, subscription.filter,
                [&](std::string_view key, KeyRange held) -> Result<void> {
                    const LoadedKey loaded = SF_TRY(subscription.load_position(key));
                    lag += loaded.position.settled.count_missing(held.floor, held.next);
                    return {};
                }));
            break;
        }
        SF_TRY(count(found->key, found->first, found->end));
        // Without this, a busy writer could keep the count going for ever.
        if (lag > 0 && search.place().salt == end.salt && search.place().frame > end.frame) break;
    }
    return lag;
}

Result<void> for_each_key(Handle& handle, const KeyFilter& filter,
                          const std::function<Result<void>(std::string_view, KeyRange)>& visit) {
    const std::string& text = filter.pattern.text();
    if (filter.pattern.is_key()) return visit(text, SF_TRY(handle.range(text)));
    for (LiveScan<KeyScan> keys{SF_TRY(handle.live()), filter.pattern.prefix()};
         const KeyRow* row = SF_TRY(keys.next());) {
        if (row->next > 1 && filter.matches(row->key)) {
            SF_TRY(visit(row->key, {row->floor, row->next}));
        }
    }
    return {};
}

}  // namespace streamfile::detail
