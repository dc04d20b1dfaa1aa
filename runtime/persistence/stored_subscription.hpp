#pragma once

#include "engine/store/handle.hpp"
#include "runtime/persistence/entries.hpp"

namespace streamfile::detail {

using RetryPageVisitor = std::function<void(std::string_view name, std::span<const WaitingRetry>)>;

/// Decodes `value`, a subscription's entry, and calls `visit` for each page of its waiting retries.
/// `visit` runs under a lock of the engine's, and must not call the engine.
Result<SubscriptionEntry> load_subscription(const Handle& handle, std::string_view name,
                                            std::string_view value, const RetryPageVisitor& visit);

}  // namespace streamfile::detail
