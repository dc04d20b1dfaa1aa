#pragma once

#include "bench/harness/figures.hpp"
#include "bench/harness/workload.hpp"

#include <streamfile/error.hpp>

#include <filesystem>

// The benchmark `relay` in other systems. Each function stores the first `records` of a workload in
// one stream. Then it times a consumer that takes them in batches of `records_per_commit`, appends
// each to a second stream, and acknowledges them.
namespace streamfile::bench {

struct RelayJob {
    const Workload& workload;
    std::uint64_t records = 0;
    /// An empty folder for the system's data.
    std::filesystem::path folder;
};

struct Relayed {
    Seconds took{};
    /// Of the payloads that the consumer has seen.
    Digest seen;
    /// How many records the second stream holds afterwards.
    std::uint64_t stored = 0;
};

Result<Relayed> relay_in_sqlite(const RelayJob& job);
Result<Relayed> relay_in_nats(const RelayJob& job, const std::filesystem::path& program);
Result<Relayed> relay_in_redis(const RelayJob& job, const std::filesystem::path& program);

}  // namespace streamfile::bench
