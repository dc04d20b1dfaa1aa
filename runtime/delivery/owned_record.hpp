#pragma once

#include <streamfile/record.hpp>

#include "format/bytes/bytes.hpp"
#include "format/headers/headers_access.hpp"

namespace streamfile::detail {

/// The total size of the bytes that a record's views point to.
inline std::size_t size_bytes(const Record& record) {
    return record.key.size() + HeadersAccess::encoded(record.headers).size() +
           record.payload.size() + record.partition_key.size() + record.extension.size();
}

/// Copies a record's bytes into `storage`, and returns a record that points to the copies. It stays
/// valid if `storage` is moved.
inline Record copy_into(Buffer& storage, Record record) {
    storage.clear();
    storage.reserve(size_bytes(record));
    const auto keep = [&](std::string_view bytes) {
        storage.bytes(bytes);
        return storage.view().substr(storage.size() - bytes.size());
    };
    record.key = keep(record.key);
    record.headers = HeadersAccess::view(keep(HeadersAccess::encoded(record.headers)));
    record.payload = keep(record.payload);
    record.partition_key = keep(record.partition_key);
    record.extension = keep(record.extension);
    return record;
}

/// A record together with a copy of its bytes.
class OwnedRecord {
public:
    explicit OwnedRecord(const Record& record) : record_(copy_into(storage_, record)) {}

    [[nodiscard]] const Record& view() const { return record_; }

private:
    Buffer storage_;
    Record record_;
};

/// Estimates the memory that an `OwnedRecord` of `record` takes in a container, including the
/// container's node and the allocator's overhead.
inline std::size_t cost_bytes(const Record& record) {
    return size_bytes(record) + sizeof(OwnedRecord) + 96;
}

}  // namespace streamfile::detail
