#pragma once

#include <streamfile/error.hpp>
#include <streamfile/export.hpp>
#include <streamfile/record.hpp>
#include <streamfile/store.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The subscriptions that a file holds, and what they keep in it, seen from outside the apps that
// run them. Nothing here writes or takes a lock, so a read-only store is enough. Thread-safe.
namespace streamfile {

struct SubscriptionInfo {
    std::string name;
    /// A key or a pattern. The counts below are over all its keys.
    std::string key;
    /// Records of the key that the subscription has not settled.
    std::uint64_t lag = 0;
    /// Messages that wait for their retry to fall due.
    std::uint64_t waiting_retries = 0;
    /// How many records the subscription has settled or moved past, including those that retention
    /// has since freed. Only a seek lowers this.
    std::uint64_t settled = 0;
    /// The oldest sequence that the file still keeps and that the subscription, or one of its
    /// waiting retries, still needs. Empty for a pattern.
    std::optional<Sequence> oldest_needed = {};
    /// Whether any process runs the subscription now. Empty if `FILE.lock` cannot be read.
    std::optional<bool> running = {};
};

/// Returns the file's subscriptions, sorted by name.
[[nodiscard]] STREAMFILE_API Result<std::vector<SubscriptionInfo>> subscriptions(
    const Store& store);

/// If the record is a retry copy, returns the name of the subscription that asked for it. The view
/// points into the record.
[[nodiscard]] STREAMFILE_API std::optional<std::string_view> retry_for(const Record& record);

}  // namespace streamfile
