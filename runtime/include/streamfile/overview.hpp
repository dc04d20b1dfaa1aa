#pragma once

#include <streamfile/export.hpp>
#include <streamfile/inspect.hpp>
#include <streamfile/maintenance.hpp>
#include <streamfile/operations.hpp>
#include <streamfile/subscriptions.hpp>

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// All that `ssdump info` shows. A read-only store is enough. Thread-safe.
namespace streamfile {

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

/// What is in a file, what takes the space, who is behind and what is dead. Each list is sorted by
/// its first field. While others write, the lists may be a few commits apart.
struct STREAMFILE_API Overview {
    /// Its `damage` also tells of state that is malformed, whose list is then empty.
    FileInfo file;
    std::vector<SubscriptionInfo> subscriptions;
    /// Without one for the file, keys that have none of their own keep everything.
    std::vector<PolicyUse> policies;
    std::vector<DeadLetterInfo> dead_letters;

    /// Null if nothing was ever appended under the key.
    [[nodiscard]] const KeyInfo* find_key(std::string_view key) const;
    /// What all keys together take of the file.
    [[nodiscard]] std::uint64_t stored_bytes() const;
};

/// Costs what the keys and subscriptions number, whatever the data. Ages count back from `now`.
[[nodiscard]] STREAMFILE_API Result<Overview> overview(
    const Store& store, Timestamp now = std::chrono::system_clock::now());

}  // namespace streamfile
