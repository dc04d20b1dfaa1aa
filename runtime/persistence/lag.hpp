#pragma once

#include "runtime/persistence/stored_subscription.hpp"

// Going through all keys of a subscription.
namespace streamfile::detail {

/// Counts the records that a subscription has not settled, as the file has it. The count stops
/// once it has reached `enough`.
Result<std::uint64_t> count_lag(const StoredSubscription& subscription,
                                std::uint64_t enough = UINT64_MAX);

/// Calls `visit` for each key of the filter that the file has used. A filter of one key always
/// gives that.
Result<void> for_each_key(Handle& handle, const KeyFilter& filter,
                          const std::function<Result<void>(std::string_view, KeyRange)>& visit);

}  // namespace streamfile::detail
