#pragma once

#include "bench/harness/arena.hpp"
#include "bench/harness/workload.hpp"

#include <streamfile/app.hpp>

namespace streamfile::bench {

/// The most keys that the delivery benchmarks may use. They run a subscription for each key.
inline constexpr std::size_t max_delivered_keys = 256;

/// Runs an app with a subscription for each key, until all `records` of the arena's file are acked
/// and committed. Returns the time taken. Handlers run only on the calling thread, so that the
/// result can be compared with single-threaded baselines.
Result<Seconds> deliver_all(const Arena& arena, const Workload& workload, std::uint64_t records,
                            const std::function<void(Broker&, std::string_view key)>& subscribe);

}  // namespace streamfile::bench
