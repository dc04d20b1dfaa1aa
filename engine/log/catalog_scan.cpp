#include "engine/log/catalog_scan.hpp"

#include "engine/log/lookup.hpp"

namespace streamfile::detail {
namespace {

/// A scan copies this many keys from memory at a time, or an eighth of all if that is more. Only a
/// format 1 file, or one very large commit, puts more keys in memory.
constexpr std::size_t keys_copied_together = std::size_t{64} << 10;

/// These two copy the names that start with `prefix` and are greater than `after`, in order. They
/// return true if they have left out some at the end.
bool copy_recent(const Catalog& catalog, std::string_view prefix, std::string_view after,
                 std::size_t /*share*/, std::vector<std::pair<std::string, KeyState>>& copies) {
    std::vector<const KeyState*> keys;
    for (const KeyState& key : catalog.keys()) {
        if (name_of(key).starts_with(prefix.substr(1)) && name_of(key) > after.substr(1)) {
            keys.push_back(&key);
        }
    }
    const auto name = [](const KeyState* key) { return name_of(*key); };
    const std::size_t limit = std::max(keys_copied_together, catalog.keys().size() / 8);
    const bool has_more = keys.size() > limit;
    if (has_more) {
        std::ranges::nth_element(keys, keys.begin() + static_cast<std::ptrdiff_t>(limit), {}, name);
        keys.resize(limit);
    }
    std::ranges::sort(keys, {}, name);
    copies.reserve(keys.size());
    for (const KeyState* key : keys) copies.emplace_back(entry_name(Space::row, name(key)), *key);
    return has_more;
}

bool copy_recent(const Catalog& catalog, std::string_view prefix, std::string_view after,
                 std::size_t share,
                 std::vector<std::pair<std::string, std::optional<std::string>>>& copies) {
    const Catalog::Entries& entries = catalog.entries();
    for (auto entry = after < prefix ? entries.lower_bound(prefix) : entries.upper_bound(after);
         entry != entries.end() && entry->first.starts_with(prefix); ++entry) {
        if (copies.size() == share) return true;
        copies.emplace_back(*entry);
    }
    return false;
}

}  // namespace

template <>
Result<bool> KeyScan::combine(KeyState* recent, std::optional<std::string_view> stored) {
    const std::string_view key = std::string_view{after_}.substr(1);
    if (recent == nullptr) {
        item_ = row_from(runs_, key, stored);
        return stored.has_value();
    }
    if (recent->is_partial()) {
        // After damage, a key that the cursor has not listed may yet have had a row.
        recent->complete(has_met_damage_ && !stored ? lost_row(key) : row_from(runs_, key, stored));
    }
    item_ = recent->row();
    if (!item_.is_lost) return true;
    item_ = SF_TRY(look_at_key(*log_, key, [](const Catalog&, const KeyRow& row) { return row; }));
    return true;
}

template <>
Result<bool> EntryScan::combine(std::optional<std::string>* recent,
                                std::optional<std::string_view> stored) {
    if (recent != nullptr) stored = *recent;
    if (!stored) return false;
    item_.name = after_;
    item_.value = *stored;
    return true;
}

template <class Recent, class Item>
CatalogScan<Recent, Item>::CatalogScan(Log& log, std::string_view prefix, std::string_view after)
    : log_(&log), prefix_(prefix), after_(after) {
    if constexpr (std::is_same_v<Item, KeyRow>) {
        prefix_ = entry_name(Space::row, prefix);
        after_ = entry_name(Space::row, after);
    } else if (after.empty()) {
        // No key has the byte 0xFF, so a scan that starts after this name passes over all rows.
        after_ = entry_name(Space::row, "\xFF");
    }
}

template <class Recent, class Item>
void CatalogScan<Recent, Item>::restart() {
    recent_.clear();
    stored_.reset();
    log_->inspect([&](const Catalog& catalog) {
        has_more_recent_ = copy_recent(catalog, prefix_, after_, share_, recent_);
        runs_ = catalog.runs();
    });
    share_ = std::min<std::size_t>(4 * share_, max_number);
    std::ranges::reverse(recent_);
    if (runs_) stored_.emplace(log_->pages(), *runs_, prefix_, after_ + '\0');
    must_advance_stored_ = true;
    must_restart_ = false;
}

template <class Recent, class Item>
Result<void> CatalogScan<Recent, Item>::advance_stored() {
    if (!stored_ || !must_advance_stored_) return {};
    const Result<bool> advanced = stored_->advance();
    if (advanced) {
        must_advance_stored_ = false;
        if (!*advanced) stored_.reset();
        return {};
    }
    if (advanced.error().code == ErrorCode::damaged) {
        // The cursor has moved past the page. So unless the damage is reported, the scan must start
        // again from its last name.
        must_restart_ = true;
        if (SF_TRY(have_runs_changed(*log_, runs_))) return {};
        must_restart_ = false;
        has_met_damage_ = true;
        lost_page_ = stored_->lost_page();
    }
    return tl::unexpected(advanced.error());
}

template <class Recent, class Item>
Result<Item*> CatalogScan<Recent, Item>::next() {
    while (true) {
        if (must_restart_ || (recent_.empty() && has_more_recent_)) restart();
        SF_TRY(advance_stored());
        if (must_restart_) continue;
        if (recent_.empty() && !stored_) return nullptr;

        const bool is_recent =
            !recent_.empty() && (!stored_ || recent_.back().first <= stored_->name());
        std::string earlier =
            std::exchange(after_, is_recent ? recent_.back().first : stored_->name());
        const bool is_stored = stored_ && stored_->name() == after_;
        const Result<bool> is_listed = combine(is_recent ? &recent_.back().second : nullptr,
                                               is_stored ? stored_->value() : std::nullopt);
        if (!is_listed) {
            after_ = std::move(earlier);
            return tl::unexpected(is_listed.error());
        }
        must_advance_stored_ = is_stored;
        if (is_recent) recent_.pop_back();
        if (*is_listed) return &item_;
    }
}

template class CatalogScan<KeyState, KeyRow>;
template class CatalogScan<std::optional<std::string>, OwnedEntry>;

Result<std::vector<Error>> for_each_key(Log& log,
                                        const std::function<Result<void>(const KeyRow&)>& visit,
                                        std::string_view prefix) {
    std::vector<Error> damage;
    for (KeyScan scan{log, prefix};;) {
        const Result<KeyRow*> row = scan.next();
        if (!row && row.error().code == ErrorCode::damaged) {
            damage.push_back(row.error());
        } else if (SF_TRY(row) == nullptr) {
            return damage;
        } else if ((*row)->was_used() || (*row)->is_lost) {
            SF_TRY(visit(**row));
        }
    }
}

Result<void> for_each_entry(Log& log, std::string_view prefix,
                            const std::function<Result<void>(const OwnedEntry&)>& visit) {
    for (EntryScan scan{log, prefix}; const OwnedEntry* entry = SF_TRY(scan.next());) {
        SF_TRY(visit(*entry));
    }
    return {};
}

}  // namespace streamfile::detail
