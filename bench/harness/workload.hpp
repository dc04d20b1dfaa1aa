#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>

namespace streamfile::bench {

inline constexpr std::size_t records_per_commit = 1000;
/// The size of one request to the raw device. It is also the size limit of a record.
inline constexpr std::size_t chunk_bytes = std::size_t{1} << 20;
inline constexpr std::size_t min_record_bytes = sizeof(std::uint64_t);

/// A cheap checksum of the payloads that a scan has seen. It reads both ends of each payload, and
/// does not depend on the order of the payloads.
struct Digest {
    std::uint64_t records = 0;
    std::uint64_t sum = 0;

    void add(std::string_view payload) {
        std::array<std::uint64_t, 2> ends{};
        if (payload.size() >= min_record_bytes) {
            std::memcpy(&ends[0], payload.data(), sizeof ends[0]);
            std::memcpy(&ends[1], &payload[payload.size() - sizeof ends[1]], sizeof ends[1]);
        }
        sum += ends[0] + 3 * ends[1] + payload.size();
        ++records;
    }

    /// Adds payloads of `record_bytes` each that are stored back to back.
    void add_each(std::string_view payloads, std::size_t record_bytes) {
        for (std::size_t at = 0; at + record_bytes <= payloads.size(); at += record_bytes) {
            add({&payloads[at], record_bytes});
        }
    }

    bool operator==(const Digest&) const = default;
};

/// The record numbers from `first` up to, and not including, `end`.
struct Span {
    std::uint64_t first = 0;
    std::uint64_t end = 0;
};

/// The records that every system writes, numbered from 0 and dealt to the keys in turn. Payloads
/// are views into a pool of random bytes, so making them costs nothing. The pool is far larger than
/// a block, so payloads do not repeat within a block.
class Workload {
public:
    Workload(std::size_t record_bytes, std::size_t keys);

    [[nodiscard]] std::size_t record_bytes() const { return record_bytes_; }
    [[nodiscard]] std::size_t keys() const { return keys_; }
    [[nodiscard]] std::uint64_t records_in(std::uint64_t size_bytes) const {
        return size_bytes / record_bytes_;
    }

    [[nodiscard]] std::string_view payload(std::uint64_t record) const {
        return {pool_ + record % pool_records_ * record_bytes_, record_bytes_};
    }
    /// Returns the payloads of several records, back to back. The record size must be a power of
    /// two, and the payloads must not cross a multiple of `chunk_bytes`, counted from record 0.
    [[nodiscard]] std::string_view payloads(Span records) const {
        return {payload(records.first).data(), (records.end - records.first) * record_bytes_};
    }
    [[nodiscard]] std::string_view key(std::uint64_t record) const {
        return {&names_[record % keys_ * name_bytes_], name_bytes_};
    }

    /// Returns the digest that a scan of the first `records` records must produce.
    [[nodiscard]] Digest digest(std::uint64_t records) const;

private:
    std::size_t record_bytes_;
    std::size_t keys_;
    const char* pool_;
    std::uint64_t pool_records_;
    /// The names of all keys, back to back. Each is `name_bytes_` long.
    std::string names_;
    std::size_t name_bytes_ = 0;
};

}  // namespace streamfile::bench
