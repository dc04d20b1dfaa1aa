#include <streamfile/overview.hpp>

#include "engine/catalog/policies.hpp"
#include "engine/store/handle.hpp"
#include "format/errors/try.hpp"
#include "runtime/inspect/sampled_overview.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace streamfile {
namespace {

/// The subscription that is furthest behind on a key, and an estimate of the bytes that it needs.
struct Need {
    const SubscriptionInfo* subscription = nullptr;
    std::uint64_t size_bytes = 0;
};

std::map<std::string_view, Need> needs_by_key(const Overview& all) {
    std::map<std::string_view, Need> needs;
    for (const SubscriptionInfo& subscription : all.subscriptions) {
        const KeyInfo* key = all.find_key(subscription.key);
        if (!subscription.oldest_needed || key == nullptr || key->first > key->last) continue;
        const Sequence oldest = *subscription.oldest_needed;
        Need& need = needs[subscription.key];
        if (need.subscription != nullptr && need.subscription->oldest_needed <= oldest) continue;
        const __uint128_t count = detail::excess(key->last + 1, std::max(oldest, key->first));
        need = {&subscription, static_cast<std::uint64_t>(count * key->stored_bytes /
                                                          (key->last + 1 - key->first))};
    }
    return needs;
}

/// Whether `slowest`, the subscription that is furthest behind on its key, keeps `use.policy` from
/// freeing records.
Result<bool> holds_back(const SubscriptionInfo& slowest, const PolicyUse& use,
                        detail::Handle& handle, Timestamp now) {
    const Retention& policy = use.policy;
    if (policy.consumed) return true;
    if (policy.discard_unread) return false;
    if (const auto limit = policy.max_bytes;
        limit &&
        (use.used_bytes >= *limit || use.needed_bytes > *limit - *limit / detail::limit_shares)) {
        return true;
    }
    if (!policy.max_age) return false;
    return slowest.oldest_needed <
           SF_TRY(handle.resolve(slowest.key, Position::time(now - *policy.max_age))).next;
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

/// Goes through all keys, to fill in `all.file` and what the policies cover.
Result<void> add_keys(Overview& all, const Store& store, const RetentionPolicies& stored,
                      std::size_t max_keys) {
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
        if (PolicyUse* use = use_of(key->key, all, stored)) use->used_bytes += key->stored_bytes;
        (subscribed.contains(key->key) ? file.keys : others).push_back(*std::move(key));
        if (others.size() / 2 > max_keys) thin_out(others, half);
    }
    if (others.size() > max_keys) thin_out(others, half);
    std::ranges::move(others, std::back_inserter(file.keys));
    std::ranges::sort(file.keys, {}, &KeyInfo::key);
    return {};
}

/// Works out which subscriptions hold the policies back.
Result<void> add_needs(Overview& all, const RetentionPolicies& stored, detail::Handle& handle,
                       Timestamp now) {
    std::multimap<std::uint64_t, std::pair<PolicyUse*, const SubscriptionInfo*>, std::greater<>>
        greatest_first;
    for (const auto& [key, need] : needs_by_key(all)) {
        if (PolicyUse* use = use_of(key, all, stored)) {
            use->needed_bytes += need.size_bytes;
            greatest_first.emplace(need.size_bytes, std::pair{use, need.subscription});
        }
    }
    for (const auto& entry : greatest_first) {
        const auto [use, slowest] = entry.second;
        if (use->held_back_by.empty() && SF_TRY(holds_back(*slowest, *use, handle, now))) {
            use->held_back_by = slowest->name;
        }
    }
    return {};
}

/// If `list` failed because of damage, notes that in `file` and returns an empty list, so that the
/// rest of the file can still be described.
template <class List>
Result<List> unless_damaged(Result<List> list, FileInfo& file) {
    if (list || list.error().code != ErrorCode::damaged) return list;
    file.damage.push_back(std::move(list.error().message));
    return List{};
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
    SF_TRY(add_keys(all, store, stored, max_keys));
    SF_TRY(add_needs(all, stored, Access::handle(store), now));
    all.dead_letters = SF_TRY(unless_damaged(dead_letters(store), all.file));
    return all;
}

}  // namespace streamfile
