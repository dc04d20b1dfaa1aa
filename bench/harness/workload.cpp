#include "bench/harness/workload.hpp"

#include "engine/io/transfer_memory.hpp"

#include <fmt/format.h>
#include <algorithm>
#include <random>

namespace streamfile::bench {
namespace {

constexpr std::size_t pool_bytes = 8 * chunk_bytes;

/// Returns the pool of random bytes that payloads point into. The raw-disk baseline writes straight
/// from the pool. For a fair comparison, the pool is a `TransferMemory`, like the buffers that the
/// engine writes from.
const char* pool() {
    static detail::TransferMemory memory{1, pool_bytes};
    static const char* const filled = [] {
        char* const bytes = memory.buffer(0).data();
        std::generate_n(reinterpret_cast<std::uint64_t*>(bytes), pool_bytes / sizeof(std::uint64_t),
                        std::mt19937_64{});
        return bytes;
    }();
    return filled;
}

}  // namespace

Workload::Workload(std::size_t record_bytes, std::size_t keys)
    : record_bytes_(record_bytes),
      keys_(keys),
      pool_(pool()),
      pool_records_(pool_bytes / record_bytes) {
    const std::size_t digits = fmt::formatted_size("{}", keys - 1);
    for (std::size_t key = 0; key < keys; ++key) names_ += fmt::format("key-{:0{}}", key, digits);
    name_bytes_ = names_.size() / keys;
}

Digest Workload::digest(std::uint64_t records) const {
    Digest digest;
    while (digest.records < records) digest.add(payload(digest.records));
    return digest;
}

}  // namespace streamfile::bench
