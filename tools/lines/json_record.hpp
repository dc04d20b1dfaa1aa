#pragma once

#include <streamfile/record.hpp>

#include <optional>
#include <string>

namespace streamfile::tools {

/// The fields of one line of ndjson, or of kcat's JSON.
struct JsonRecord {
    std::optional<std::string> key;
    std::optional<Timestamp> timestamp;
    Headers headers;
    std::optional<std::string> partition_key;
    std::optional<std::string> payload;
    std::optional<std::string> idempotency_key;
    std::optional<Sequence> expected_last;
    std::optional<Timestamp> deliver_at;
    /// Whether the Kafka message had a null payload. `payload` is then an empty string.
    bool is_tombstone = false;
    /// The name of the first field that the format does not define.
    std::optional<std::string> unknown_field;
};

}  // namespace streamfile::tools
