#include <streamfile/overview.hpp>

#include "engine/catalog/policies.hpp"
#include "engine/store/handle.hpp"
#include "format/errors/try.hpp"

#include <algorithm>
#include <map>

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

Result<std::vector<PolicyUse>> policies_in_use(const Overview& all, const RetentionPolicies& stored,
                                               detail::Handle& handle, Timestamp now) {
    std::vector<PolicyUse> uses;
    const bool has_shared = stored.file != Retention{};
    if (has_shared) uses.push_back({{}, stored.file});
    for (const auto& [key, policy] : stored.keys) uses.push_back({key, policy});
    const auto use_of = [&](std::string_view key) -> PolicyUse* {
        const auto own = std::ranges::lower_bound(uses, key, {}, &PolicyUse::key);
        if (own != uses.end() && own->key == key) return &*own;
        return has_shared && !std::ranges::binary_search(stored.dead_letter_keys, key) ? uses.data()
                                                                                       : nullptr;
    };

    for (const KeyInfo& key : all.file.keys) {
        if (PolicyUse* use = use_of(key.key)) use->used_bytes += key.stored_bytes;
    }
    std::multimap<std::uint64_t, std::pair<PolicyUse*, const SubscriptionInfo*>, std::greater<>>
        greatest_first;
    for (const auto& [key, need] : needs_by_key(all)) {
        if (PolicyUse* use = use_of(key)) {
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
    return uses;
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
    std::uint64_t sum = 0;
    for (const KeyInfo& key : file.keys) sum += key.stored_bytes;
    return sum;
}

Result<Overview> overview(const Store& store, Timestamp now) {
    Overview all;
    all.file = SF_TRY(info(store));
    all.subscriptions = SF_TRY(unless_damaged(subscriptions(store), all.file));
    const RetentionPolicies stored = SF_TRY(retention(store));
    all.policies = SF_TRY(policies_in_use(all, stored, detail::Access::handle(store), now));
    all.dead_letters = SF_TRY(unless_damaged(dead_letters(store), all.file));
    return all;
}

}  // namespace streamfile
