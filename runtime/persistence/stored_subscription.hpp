#pragma once

#include "engine/store/handle.hpp"
#include "runtime/persistence/entries.hpp"

namespace streamfile::detail {

using RetryPageVisitor = std::function<void(std::string_view name, std::span<const WaitingRetry>)>;

/// Decodes a subscription's entry, and visits each page of its waiting retries, under the engine's
/// lock.
Result<SubscriptionEntry> load_subscription(const Handle& handle, std::string_view name,
                                            std::string_view value, const RetryPageVisitor& visit);

}  // namespace streamfile::detail
