#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>

namespace streamfile::bench {

inline constexpr std::size_t record_bytes = 256;
inline constexpr std::size_t key_count = 16;
inline constexpr std::size_t records_per_commit = 1000;
/// What the raw device is given in one request.
inline constexpr std::size_t chunk_bytes = std::size_t{1} << 20;

/// Memory that O_DIRECT accepts.
struct alignas(4096) Chunk {
    std::array<char, chunk_bytes> bytes;
};

/// What a scan has seen. It touches both ends of each payload, and does not depend on their order.
struct Digest {
    std::uint64_t records = 0;
    std::uint64_t sum = 0;

    void add(std::string_view payload) {
        std::array<std::uint64_t, 2> ends{};
        if (payload.size() == record_bytes) {
            std::memcpy(&ends[0], payload.data(), sizeof ends[0]);
            std::memcpy(&ends[1], &payload[record_bytes - sizeof ends[1]], sizeof ends[1]);
        }
        sum += ends[0] ^ ends[1];
        ++records;
    }

    void add(const Chunk& chunk) {
        for (std::size_t at = 0; at < chunk_bytes; at += record_bytes) {
            add({&chunk.bytes[at], record_bytes});
        }
    }

    bool operator==(const Digest&) const = default;
};

/// The records that every system writes, numbered from 0 and dealt to the keys in turn. Payloads
/// come from a pool of random bytes, far larger than a block, so making them costs nothing.
class Workload {
public:
    /// Rounds the size up to whole chunks.
    explicit Workload(std::uint64_t size_bytes);

    [[nodiscard]] std::uint64_t chunks() const { return chunks_; }
    [[nodiscard]] std::uint64_t size_bytes() const { return chunks_ * chunk_bytes; }
    [[nodiscard]] std::uint64_t records() const { return size_bytes() / record_bytes; }

    /// Consecutive payloads, end to end.
    [[nodiscard]] const Chunk& chunk(std::uint64_t index) const {
        return (*pool_)[index % pool_->size()];
    }
    [[nodiscard]] std::string_view payload(std::uint64_t record) const {
        const std::uint64_t at = record * record_bytes;
        return {&chunk(at / chunk_bytes).bytes[at % chunk_bytes], record_bytes};
    }
    [[nodiscard]] std::string_view key(std::uint64_t record) const {
        return keys_[record % key_count];
    }

    /// What a whole scan must give.
    [[nodiscard]] const Digest& digest() const { return digest_; }

private:
    using Pool = std::array<Chunk, 8>;

    std::uint64_t chunks_;
    std::unique_ptr<Pool> pool_;
    std::array<std::string, key_count> keys_;
    Digest digest_;
};

}  // namespace streamfile::bench
