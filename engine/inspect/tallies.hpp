#pragma once

#include "engine/log/log.hpp"

#include <unordered_map>

// What `verify` works out from the frames, independently of the catalog, so that the two can be
// compared. The memory that this takes does not grow with the file.
namespace streamfile::detail {

/// Compares the blocks in the frames with those in the index. Keys are put into a fixed number of
/// buckets by their hash, and each bucket has a sum over the blocks of its keys.
class BlockTally {
public:
    void add_from_frame(std::string_view key, const BlockRef& ref) {
        sum_of(key) += hash(key, ref);
    }
    void add_from_index(std::string_view key, const BlockRef& ref) {
        sum_of(key) -= hash(key, ref);
    }

    /// Returns a sentence for each bucket whose blocks differ, which names a key in it.
    Result<std::vector<std::string>> differences(Log& log) const;

private:
    static constexpr std::size_t bucket_count = std::size_t{64} << 10;

    static std::uint64_t hash(std::string_view key, const BlockRef& ref);
    static std::size_t bucket_of(std::string_view key);
    std::uint64_t& sum_of(std::string_view key) { return sums_[bucket_of(key)]; }

    /// Only the buckets that are in use, since most files have few keys.
    std::unordered_map<std::size_t, std::uint64_t> sums_;
};

/// Compares the last change that the frames make to each entry with the catalog. After a hole it
/// knows only the entries that later frames change. Of very many entries it keeps a sample, chosen
/// by the hash of their names. The checksums of frames and pages cover all the others.
class EntryTally {
public:
    void pass_hole();
    void add(const Frame& frame);
    /// Reads all entries of the catalog, and adds an error for each damaged page to `damage`.
    Result<bool> contradicts(Log& log, std::vector<Error>& damage);

private:
    struct Change {
        /// The checksum of the value, or nothing if the entry is erased.
        std::optional<std::uint64_t> value;
        /// Whether the catalog must have the entry, which it need not if it is erased or can
        /// expire.
        bool is_lasting = false;
    };

    /// The entries by the hash of their names.
    std::unordered_map<std::uint64_t, Change> changes_;
    /// The sample has the names whose hash has none of these bits.
    std::uint64_t unsampled_bits_ = 0;
    bool has_all_ = true;
};

}  // namespace streamfile::detail
