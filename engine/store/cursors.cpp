#include <streamfile/store.hpp>

#include "engine/log/live_scan.hpp"
#include "engine/log/lookup.hpp"
#include "engine/store/handle.hpp"
#include "engine/store/key_info.hpp"
#include "format/file/value.hpp"
#include "format/text/pattern.hpp"

// The functions of `Store` that list keys and read values.
namespace streamfile {
namespace detail {

KeyInfo describe_key(const KeyRow& row) {
    KeyInfo info{
        row.key,         row.floor, row.next - 1, row.record_count(), row.held.stored_bytes,
        Timestamp::min()};
    for (const IndexLink& root : row.roots.unpack()) {
        info.latest = std::max(info.latest, root.latest);
    }
    for (const BlockRef& block : row.unindexed) info.latest = std::max(info.latest, block.latest);
    return info;
}

namespace {

Result<std::optional<KeyInfo>> next_key(LiveScan<KeyScan>& scan, const Pattern& pattern) {
    while (const KeyRow* row = SF_TRY(scan.next())) {
        if (!pattern.matches(row->key)) continue;
        if (row->is_lost) return key_is_lost(*scan.live().current(), row->key);
        if (row->is_in_use()) return describe_key(*row);
    }
    return std::nullopt;
}

/// Looks up the one key that a pattern without a `*` names.
Result<std::optional<KeyInfo>> only_key(LiveLog& live, std::string_view key) {
    SF_TRY(live.check_process());
    return live.with_current([&](Log& log) -> Result<std::optional<KeyInfo>> {
        const KeyRow row =
            SF_TRY(look_at_key(log, key, [](const Catalog&, const KeyRow& own) { return own; }));
        if (row.is_lost) return key_is_lost(log, key);
        return row.is_in_use() ? std::optional{describe_key(row)} : std::nullopt;
    });
}

Result<std::optional<NamedValue>> next_value(LiveScan<EntryScan>& scan) {
    while (const OwnedEntry* entry = SF_TRY(scan.next())) {
        if (const auto value = live_value(entry->value, scan.live().clock().wall())) {
            return NamedValue{entry->name.substr(1), std::string{value->bytes}, value->expiry()};
        }
    }
    return std::nullopt;
}

}  // namespace
}  // namespace detail

Result<Cursor<KeyInfo>> Store::keys(std::string_view pattern) const {
    using namespace detail;
    Pattern parsed = SF_TRY(Pattern::parse(pattern));
    SF_TRY(handle_->refresh());
    std::shared_ptr<LiveLog> live = SF_TRY(handle_->live());
    if (parsed.is_key()) {
        return Cursor<KeyInfo>{[live, key = std::string{pattern}, is_done = false]() mutable {
            if (is_done) return Result<std::optional<KeyInfo>>{std::nullopt};
            Result<std::optional<KeyInfo>> found = only_key(*live, key);
            is_done = found || found.error().code == ErrorCode::damaged;
            return found;
        }};
    }
    auto scan = std::make_shared<LiveScan<KeyScan>>(live, parsed.prefix());
    return Cursor<KeyInfo>{[scan, parsed] { return next_key(*scan, parsed); }};
}

Result<std::optional<std::string>> Store::get(std::string_view name) const {
    using namespace detail;
    SF_TRY(check_value_name(name));
    SF_TRY(handle_->refresh());
    return handle_->value(name);
}

Result<Cursor<NamedValue>> Store::scan(std::string_view prefix) const {
    using namespace detail;
    SF_TRY(handle_->refresh());
    auto scan = std::make_shared<LiveScan<EntryScan>>(SF_TRY(handle_->live()),
                                                      entry_name(Space::value, prefix));
    return Cursor<NamedValue>{[scan] { return next_value(*scan); }};
}

}  // namespace streamfile
