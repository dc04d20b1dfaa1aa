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

/// Copies a record's bytes into `storage`, and points the record to the copies. It stays valid if
/// `storage` is moved.
inline void move_bytes_to(Buffer& storage, Record& record) {
    storage.clear();
    char* out = storage.extend(size_bytes(record));
    const auto keep = [&](std::string_view bytes) -> std::string_view {
        return {std::exchange(out, copy_bytes(bytes, out)), bytes.size()};
    };
    record.key = keep(record.key);
    record.headers = HeadersAccess::view(keep(HeadersAccess::encoded(record.headers)));
    record.payload = keep(record.payload);
    record.partition_key = keep(record.partition_key);
    record.extension = keep(record.extension);
}

/// A record together with a copy of its bytes.
class OwnedRecord {
public:
    explicit OwnedRecord(const Record& record) : record_(record) {
        move_bytes_to(storage_, record_);
    }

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
