#include <streamfile/subscriptions.hpp>

#include "engine/handle.hpp"
#include "engine/io/descriptor.hpp"
#include "format/checksum.hpp"
#include "format/name.hpp"
#include "format/retention_entry.hpp"
#include "format/try.hpp"
#include "runtime/state/entries.hpp"
#include "runtime/state/lineage.hpp"

#include <fcntl.h>
#include <algorithm>
#include <map>

namespace streamfile {
namespace {

/// Asks who holds the locks of docs/format-runtime.md. Closing a descriptor that cannot write
/// wakes nobody who stands by.
void find_running(const std::filesystem::path& data_file, std::vector<SubscriptionInfo>& all) {
    std::error_code error;
    std::filesystem::path path = std::filesystem::canonical(data_file, error);
    if (error) return;
    const auto locks = detail::Descriptor::open(path += ".lock", O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (!locks && errno != ENOENT) return;
    for (SubscriptionInfo& subscription : all) {
        struct flock range{};
        range.l_type = F_WRLCK;
        range.l_whence = SEEK_SET;
        range.l_start = static_cast<off_t>(detail::checksum(subscription.name) >> 2);
        range.l_len = 1;
        if (!locks) {
            subscription.running = false;
        } else if (::fcntl(locks.get(), F_OFD_GETLK, &range) == 0) {
            subscription.running = range.l_type != F_UNLCK;
        }
    }
}

std::optional<Sequence> oldest_needed(const detail::Handle& handle, const SubscriptionInfo& owner,
                                      detail::KeyRange range) {
    const auto stored = handle.entry(detail::pin_name(owner.key, owner.name));
    if (!stored) return std::nullopt;
    // A pin that cannot be read holds all of its key.
    const auto pin = detail::decode_numbers<1>(*stored);
    const Sequence oldest = std::max(pin ? pin->front() : 0, range.floor);
    return oldest < range.next ? std::optional{oldest} : std::nullopt;
}

/// The subscription that needs the most of a key.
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

Result<bool> holds_back(const SubscriptionInfo& slowest, const PolicyUse& use,
                        detail::Handle& handle, Timestamp now) {
    const Retention& policy = use.policy;
    if (policy.consumed) return true;
    if (policy.discard_unread) return false;
    if (const auto limit = policy.max_bytes;
        limit && (use.used_bytes >= *limit || use.needed_bytes > *limit - *limit / 8)) {
        return true;
    }
    if (!policy.max_age) return false;
    return slowest.oldest_needed <
           SF_TRY(handle.resolve(slowest.key, Position::time(now - *policy.max_age)));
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
        return has_shared && !std::ranges::binary_search(stored.kept, key) ? uses.data() : nullptr;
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

Result<std::vector<DeadLetterKey>> dead_letter_keys(const Store& /*store*/, const Overview& all,
                                                    const std::vector<std::string>& keys) {
    std::vector<DeadLetterKey> found;
    for (const std::string& name : keys) {
        const KeyInfo* key = all.find_key(name);
        const std::uint64_t records = key == nullptr ? 0 : key->records;
        found.push_back({name, records, records});
    }
    return found;
}

/// Makes damage a finding, so that the rest of the file can still be described.
template <class List>
Result<List> unless_damaged(Result<List> list, FileInfo& file) {
    if (list || list.error().code != ErrorCode::damaged) return list;
    file.damage.push_back(std::move(list.error().message));
    return List{};
}

}  // namespace

Result<std::vector<SubscriptionInfo>> subscriptions(const Store& store) {
    detail::Handle& handle = detail::Access::handle(store);
    SF_TRY(handle.refresh());

    const std::string prefix = detail::subscription_entry_name();
    std::vector<std::pair<std::string, std::string>> stored;
    handle.for_each_entry(prefix, [&](std::string_view name, std::string_view value) {
        stored.emplace_back(name.substr(prefix.size()), value);
    });

    std::vector<SubscriptionInfo> found;
    for (const auto& [name, value] : stored) {
        const auto entry = detail::decode_subscription(value);
        bool sound = entry && detail::is_name(name, limits::subscription_name_bytes);
        std::uint64_t waiting = 0;
        const auto count = [&](std::string_view /*name*/, std::string_view page) {
            const auto retries = detail::decode_retry_page(page);
            sound = sound && retries;
            if (retries) waiting += retries->size();
        };
        if (entry) handle.for_each_entry(detail::retry_page_prefix(entry->id), count);
        if (!entry || !sound) {
            return detail::fail(ErrorCode::damaged,
                                "{}: the state of subscription {} is malformed, or from a newer "
                                "streamfile",
                                handle.path().string(), detail::quoted(name));
        }
        const detail::KeyRange range = handle.range(entry->key);
        SubscriptionInfo described{name, entry->key,
                                   entry->settled.count_missing(range.floor, range.next), waiting,
                                   range.next - 1 - entry->settled.count_missing(1, range.next)};
        described.oldest_needed = oldest_needed(handle, described, range);
        found.push_back(std::move(described));
    }
    if (!found.empty()) find_running(handle.path(), found);
    return found;
}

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
    all.dead_letters = SF_TRY(unless_damaged(dead_letter_keys(store, all, stored.kept), all.file));
    return all;
}

std::optional<std::string_view> retry_for(const Record& record) {
    const auto lineage = detail::lineage_of(record);
    if (!lineage || lineage->kind == detail::Lineage::Kind::dead_letter) return std::nullopt;
    return lineage->sender_name;
}

}  // namespace streamfile
