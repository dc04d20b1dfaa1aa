#pragma once

#include <streamfile/record.hpp>

#include "format/bytes/bytes.hpp"
#include "format/headers/headers_access.hpp"

namespace streamfile::detail {

/// All the bytes that a record's views cover.
inline std::size_t size_bytes(const Record& record) {
    return record.key.size() + HeadersAccess::encoded(record.headers).size() +
           record.payload.size() + record.partition_key.size() + record.extension.size();
}

/// Copies a record's bytes into `storage`, and gives views of them that survive moving it.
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

class OwnedRecord {
public:
    explicit OwnedRecord(const Record& record) : record_(copy_into(storage_, record)) {}

    [[nodiscard]] const Record& view() const { return record_; }

private:
    Buffer storage_;
    Record record_;
};

/// The memory that an `OwnedRecord` takes, with the node that holds it and what the allocator adds.
inline std::size_t cost_bytes(const Record& record) {
    return size_bytes(record) + sizeof(OwnedRecord) + 96;
}

}  // namespace streamfile::detail
