#include "bench/workload.hpp"

#include <fmt/core.h>
#include <random>

namespace streamfile::bench {

Workload::Workload(std::uint64_t size_bytes)
    : chunks_((size_bytes + chunk_bytes - 1) / chunk_bytes), pool_(std::make_unique<Pool>()) {
    std::mt19937_64 random;
    for (Chunk& chunk : *pool_) {
        for (std::size_t at = 0; at < chunk_bytes; at += sizeof(std::uint64_t)) {
            const std::uint64_t word = random();
            std::memcpy(&chunk.bytes[at], &word, sizeof word);
        }
    }
    for (std::size_t key = 0; key < key_count; ++key) keys_[key] = fmt::format("key-{:02}", key);
    for (std::uint64_t index = 0; index < chunks_; ++index) digest_.add(chunk(index));
}

}  // namespace streamfile::bench
