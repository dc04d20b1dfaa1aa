#pragma once

#include "bench/harness/arena.hpp"
#include "bench/harness/workload.hpp"

#include <streamfile/app.hpp>

namespace streamfile::bench {

/// Each key has a subscription.
inline constexpr std::size_t max_delivered_keys = 256;

/// Runs an app with a subscription for each key, until all `records` of the arena's file are acked
/// and committed, and gives the time. It runs on this thread alone, as what it is compared to does.
Result<Seconds> deliver_all(const Arena& arena, const Workload& workload, std::uint64_t records,
                            const std::function<void(Broker&, std::string_view key)>& subscribe);

}  // namespace streamfile::bench
