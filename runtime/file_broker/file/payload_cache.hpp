#pragma once

#include "format/bytes/checksum.hpp"
#include "runtime/delivery/owned_record.hpp"
#include "runtime/file_broker/file/shared_file.hpp"

#include <unordered_map>

namespace streamfile::detail {

/// Keeps the records of one subscription's waiting retries in memory, as far as the file's budget
/// allows, so that they need not be read again. Thread-safe.
class PayloadCache {
public:
    /// `file` must outlive the cache.
    explicit PayloadCache(SharedFile& file) : file_(file) {}
    PayloadCache(const PayloadCache&) = delete;
    PayloadCache& operator=(const PayloadCache&) = delete;
    ~PayloadCache() { clear(); }

    void add(const Record& record) {
        const std::uint64_t hash = checksum(record.key, record.sequence);
        const Lock lock{mutex_};
        if (!records_.contains(hash) && file_.reserve_payload(cost_bytes(record))) {
            records_.try_emplace(hash, record);
        }
    }

    std::optional<OwnedRecord> take(std::string_view key, Sequence sequence) {
        const Lock lock{mutex_};
        auto kept = records_.extract(checksum(key, sequence));
        if (!kept) return std::nullopt;
        const Record& record = kept.mapped().view();
        file_.return_payload(cost_bytes(record));
        if (record.key != key || record.sequence != sequence) return std::nullopt;
        return std::move(kept.mapped());
    }

    void clear() {
        const Lock lock{mutex_};
        for (const auto& [hash, record] : std::exchange(records_, {})) {
            file_.return_payload(cost_bytes(record.view()));
        }
    }

private:
    SharedFile& file_;
    Mutex mutex_;
    /// By a hash of key and sequence.
    std::unordered_map<std::uint64_t, OwnedRecord> records_ SF_GUARDED_BY(mutex_);
};

}  // namespace streamfile::detail
