#pragma once

#include <streamfile/error.hpp>
#include <streamfile/record.hpp>
#include <streamfile/store.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The subscriptions that a file holds, seen from outside the apps that run them.
namespace streamfile {

struct SubscriptionInfo {
    std::string name;
    std::string key;
    /// Records of the key that it has not settled.
    std::uint64_t lag = 0;
    /// Messages that wait for their retry to fall due.
    std::uint64_t waiting_retries = 0;
};

/// Sorted by name. Works on a read-only store.
Result<std::vector<SubscriptionInfo>> subscriptions(const Store& store);

/// If the record is a retry copy, the name of the subscription that asked for it. The view lasts
/// as long as the record's own.
std::optional<std::string_view> retry_for(const Record& record);

}  // namespace streamfile
