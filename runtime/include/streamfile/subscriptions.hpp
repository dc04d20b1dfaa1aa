#pragma once

#include <streamfile/error.hpp>
#include <streamfile/inspect.hpp>
#include <streamfile/maintenance.hpp>
#include <streamfile/record.hpp>
#include <streamfile/store.hpp>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The subscriptions that a file holds, and what they keep in it, seen from outside the apps that
// run them. Nothing here writes or takes a lock, so a read-only store is enough.
namespace streamfile {

struct SubscriptionInfo {
    std::string name;
    std::string key;
    /// Records of the key that it has not settled.
    std::uint64_t lag = 0;
    /// Messages that wait for their retry to fall due.
    std::uint64_t waiting_retries = 0;
    /// Records that it has settled or moved past, freed ones included. Only a seek lowers this.
    std::uint64_t settled = 0;
    /// The oldest kept sequence that it, or one of its waiting retries, still needs.
    std::optional<Sequence> oldest_needed = {};
    /// Whether any process runs it now. Unknown where the file's lock file cannot be read.
    std::optional<bool> running = {};
};

/// Sorted by name.
Result<std::vector<SubscriptionInfo>> subscriptions(const Store& store);

/// A policy of retention, and how the keys under it stand.
struct PolicyUse {
    /// Empty for the file's policy.
    std::string key;
    Retention policy;
    /// What counts towards `policy.max_bytes`.
    std::uint64_t used_bytes = 0;
    /// The part of that which subscriptions still need, if each key's records are of one size.
    std::uint64_t needed_bytes = 0;
    /// The subscription that most keeps the policy from freeing, or empty. It is the slowest under
    /// `consumed`, needs a record past `max_age`, or leaves less than an eighth of `max_bytes`.
    std::string held_back_by = {};
};

struct DeadLetterKey {
    std::string key;
    /// The records that the key holds.
    std::uint64_t records = 0;
    /// Those that have not been redriven.
    std::uint64_t not_redriven = 0;
};

/// What is in a file, what takes the space, who is behind and what is dead. Each list is sorted by
/// its first field. While others write, the lists may be a few commits apart.
struct Overview {
    /// Its `damage` also tells of state that is malformed, whose list is then empty.
    FileInfo file;
    std::vector<SubscriptionInfo> subscriptions;
    /// Without one for the file, keys that have none of their own keep everything.
    std::vector<PolicyUse> policies;
    std::vector<DeadLetterKey> dead_letters;

    /// Null if nothing was ever appended under the key.
    [[nodiscard]] const KeyInfo* find_key(std::string_view key) const;
    /// What all keys together take of the file.
    [[nodiscard]] std::uint64_t stored_bytes() const;
};

/// Costs what the keys and subscriptions number, whatever the data. Ages count back from `now`.
Result<Overview> overview(const Store& store, Timestamp now = std::chrono::system_clock::now());

/// If the record is a retry copy, the name of the subscription that asked for it. The view lasts
/// as long as the record's own.
std::optional<std::string_view> retry_for(const Record& record);

}  // namespace streamfile
