#pragma once

/// @file
/// A summary of a file, with everything that `ssdump info` shows.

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

namespace streamfile {

/// A retention policy, and how much space the keys under it use.
struct PolicyUse {
    /// The key that the policy is for. Empty for the file's policy.
    std::string key;
    Retention policy;
    /// What counts towards `policy.max_bytes`.
    std::uint64_t used_bytes = 0;
    /// The part of `used_bytes` that subscriptions still need. It is an estimate, which assumes
    /// that the records of a key are all of one size.
    std::uint64_t needed_bytes = 0;
    /// The subscription that keeps the policy from freeing records, or empty if none does. Only the
    /// slowest subscription of each key is considered. If several qualify, this is the one that
    /// needs the most bytes.
    ///
    /// Under a policy with `consumed`, each of them qualifies. Otherwise, under one with
    /// `discard_unread`, none does. Under any other policy, a subscription qualifies if:
    /// - it needs a record older than `max_age`, or
    /// - `used_bytes` has reached `max_bytes`, or
    /// - `needed_bytes` is over seven eighths of `max_bytes`.
    std::string held_back_by = {};
};

/// A summary of a file: its keys, subscriptions, retention policies and dead letters. Each list is
/// sorted by its first field. While others write, the lists may be a few commits apart.
struct STREAMFILE_API Overview {
    /// The description of the file and its keys. If the entry of a subscription is malformed,
    /// `file.damage` says so and `subscriptions` is empty. If the entry of a redrive is malformed,
    /// `file.damage` says so and `dead_letters` is empty.
    FileInfo file;
    std::vector<SubscriptionInfo> subscriptions;
    /// The file's policy, if it has one, and the policies of single keys. If the file has none, a
    /// key that is not listed here keeps everything.
    std::vector<PolicyUse> policies;
    std::vector<DeadLetterInfo> dead_letters;

    /// Returns the key's item in `file.keys`, or null if the key is not in use.
    [[nodiscard]] const KeyInfo* find_key(std::string_view key) const;
    /// Returns the bytes that all keys together take up in the file.
    [[nodiscard]] std::uint64_t stored_bytes() const;
};

/// Returns a summary of the store's file. The cost grows with the number of keys and subscriptions,
/// not with the amount of data. The ages of records are measured from `now`. The function is
/// thread-safe, and works on a read-only store.
[[nodiscard]] STREAMFILE_API Result<Overview> overview(
    const Store& store, Timestamp now = std::chrono::system_clock::now());

}  // namespace streamfile
