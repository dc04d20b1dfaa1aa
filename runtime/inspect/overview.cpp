#include <streamfile/overview.hpp>

#include "engine/catalog/policies.hpp"
#include "engine/log/live_log.hpp"
#include "engine/log/pins.hpp"
#include "engine/store/handle.hpp"
#include "format/errors/try.hpp"
#include "runtime/inspect/sampled_overview.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace streamfile {
namespace {

/// What the subscriptions need of the keys under one policy. For each key, only the subscription
/// that is furthest behind counts.
struct Needs {
    struct Greatest {
        std::optional<std::uint64_t> size_bytes;
        std::string subscription;

        void note(std::uint64_t bytes, const std::string& name) {
            if (bytes > size_bytes) *this = {bytes, name};
        }
    };

    /// Who needs the most bytes of one key, and who does among those that need an expired record.
    Greatest of_all;
    Greatest of_expired;
};

/// Adds what the key's lowest pin holds back.
Result<void> add_need(const KeyInfo& key, const detail::Pin& pin, PolicyUse& use, Needs& needs,
                      detail::Handle& handle, Timestamp now) {
    const Sequence oldest = std::max(pin.sequence, key.first);
    if (oldest > key.last) return {};
    const __uint128_t count = key.last + 1 - oldest;
    const auto bytes =
        static_cast<std::uint64_t>(count * key.stored_bytes / (key.last + 1 - key.first));
    use.needed_bytes += bytes;
    needs.of_all.note(bytes, pin.subscription);
    const std::optional<std::chrono::milliseconds> age = use.policy.max_age;
    if (age && bytes > needs.of_expired.size_bytes &&
        oldest < SF_TRY(handle.resolve(key.key, Position::time(now - *age))).next) {
        needs.of_expired.note(bytes, pin.subscription);
    }
    return {};
}

/// Returns the subscription that keeps `use.policy` from freeing records, if any does.
std::string find_obstacle(const PolicyUse& use, const Needs& needs) {
    const Retention& policy = use.policy;
    if (policy.discard_unread && !policy.consumed) return {};
    const std::optional<std::uint64_t> limit = policy.max_bytes;
    const bool is_tight = limit && (use.used_bytes >= *limit ||
                                    use.needed_bytes > *limit - *limit / detail::limit_shares);
    return (policy.consumed || is_tight ? needs.of_all : needs.of_expired).subscription;
}

/// The file's policy, if it has one, and then those of keys.
std::vector<PolicyUse> unused(const RetentionPolicies& stored) {
    std::vector<PolicyUse> uses;
    if (stored.file != Retention{}) uses.push_back({{}, stored.file});
    for (const auto& [key, policy] : stored.keys) uses.push_back({key, policy});
    return uses;
}

/// Returns the element of `all.policies` that covers the key, or null.
PolicyUse* use_of(std::string_view key, Overview& all, const RetentionPolicies& stored) {
    const auto own = std::ranges::lower_bound(all.policies, key, {}, &PolicyUse::key);
    if (own != all.policies.end() && own->key == key) return &*own;
    const bool is_shared =
        stored.file != Retention{} && !std::ranges::binary_search(stored.dead_letter_keys, key);
    return is_shared ? all.policies.data() : nullptr;
}

/// Leaves only the `count` largest of the keys, and the `count` others with the latest records.
void thin_out(std::vector<KeyInfo>& keys, std::ptrdiff_t count) {
    if (std::ssize(keys) <= 2 * count) return;
    std::ranges::nth_element(keys, keys.begin() + count, std::greater{}, &KeyInfo::stored_bytes);
    std::ranges::nth_element(keys.begin() + count, keys.begin() + 2 * count, keys.end(),
                             std::greater{}, &KeyInfo::latest);
    keys.erase(keys.begin() + 2 * count, keys.end());
}

/// If `list` failed because of damage, notes that in `file` and returns an empty list, so that the
/// rest of the file can still be described.
template <class List>
Result<List> unless_damaged(Result<List> list, FileInfo& file) {
    if (list || list.error().code != ErrorCode::damaged) return list;
    file.damage.push_back(std::move(list.error().message));
    return List{};
}

/// Goes through all keys, to fill in `all.file` and what the policies cover and are held back by.
Result<void> add_keys(Overview& all, const Store& store, const RetentionPolicies& stored,
                      std::size_t max_keys, Timestamp now) {
    detail::Handle& handle = detail::Access::handle(store);
    const std::shared_ptr<detail::Log> log = SF_TRY(handle.live())->current();
    const detail::Pins pins = SF_TRY(unless_damaged(detail::Pins::load(*log), all.file));
    std::map<const PolicyUse*, Needs> needs;
    std::set<std::string_view> subscribed;
    for (const SubscriptionInfo& one : all.subscriptions) subscribed.insert(one.key);
    FileInfo& file = all.file;
    file.key_count = file.records = file.stored_bytes = 0;
    std::vector<KeyInfo> others;
    const auto half = static_cast<std::ptrdiff_t>(max_keys / 2);
    for (Cursor<KeyInfo> keys = SF_TRY(store.keys());;) {
        Result<std::optional<KeyInfo>> next = keys.next();
        if (!next && next.error().code == ErrorCode::damaged) {
            file.damage.push_back(next.error().message);
            continue;
        }
        std::optional<KeyInfo> key = SF_TRY(std::move(next));
        if (!key) break;
        ++file.key_count;
        file.records += key->records;
        file.stored_bytes += key->stored_bytes;
        if (PolicyUse* use = use_of(key->key, all, stored)) {
            use->used_bytes += key->stored_bytes;
            const std::optional<detail::Pin> pin =
                SF_TRY(unless_damaged(pins.lowest(key->key), file));
            if (pin) SF_TRY(add_need(*key, *pin, *use, needs[use], handle, now));
        }
        (subscribed.contains(key->key) ? file.keys : others).push_back(*std::move(key));
        if (others.size() / 2 > max_keys) thin_out(others, half);
    }
    if (others.size() > max_keys) thin_out(others, half);
    std::ranges::move(others, std::back_inserter(file.keys));
    std::ranges::sort(file.keys, {}, &KeyInfo::key);
    for (PolicyUse& use : all.policies) use.held_back_by = find_obstacle(use, needs[&use]);
    return {};
}

}  // namespace

const KeyInfo* Overview::find_key(std::string_view key) const {
    const auto found = std::ranges::lower_bound(file.keys, key, {}, &KeyInfo::key);
    return found != file.keys.end() && found->key == key ? &*found : nullptr;
}

std::uint64_t Overview::stored_bytes() const {
    if (file.key_count > file.keys.size()) return file.stored_bytes;
    std::uint64_t sum = 0;
    for (const KeyInfo& key : file.keys) sum += key.stored_bytes;
    return sum;
}

Result<Overview> overview(const Store& store, Timestamp now) {
    return detail::sampled_overview(store, now, SIZE_MAX);
}

Result<Overview> detail::sampled_overview(const Store& store, Timestamp now, std::size_t max_keys) {
    Overview all;
    all.file = SF_TRY(summary(store));
    all.subscriptions = SF_TRY(unless_damaged(subscriptions(store), all.file));
    const RetentionPolicies stored = SF_TRY(unless_damaged(retention(store), all.file));
    all.policies = unused(stored);
    SF_TRY(add_keys(all, store, stored, max_keys, now));
    all.dead_letters = SF_TRY(unless_damaged(dead_letters(store), all.file));
    return all;
}

}  // namespace streamfile
