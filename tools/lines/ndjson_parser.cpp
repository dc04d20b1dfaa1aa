#include "tools/lines/ndjson_parser.hpp"

#include "format/bytes/base64.hpp"
#include "format/text/time_text.hpp"
#include "tools/lines/json_line.hpp"

#include <vector>

namespace streamfile::tools {
namespace {

using detail::fail;

constexpr ErrorCode invalid = ErrorCode::invalid_argument;
constexpr std::string_view base64_suffix = "_base64";

Result<Timestamp> time_of(json::value value, std::string_view field) {
    if (value.type().value() == json_type::number) {
        return fail(invalid,
                    "\"{}\" takes a string, since a bare number could count seconds or "
                    "milliseconds: write seconds since 1970 after an @, as in \"@1767319445.678\"",
                    field);
    }
    return string_of(value, field).and_then(detail::parse_timestamp);
}

/// Returns the bytes of a value, decoded from base64 if the name `field` ends in `_base64`.
Result<std::string> bytes_of(json::value value, std::string_view field) {
    if (!field.ends_with(base64_suffix)) return std::string{SF_TRY(text_of(value))};
    auto bytes = detail::from_base64(SF_TRY(string_of(value, field)));
    if (!bytes) return fail(invalid, "\"{}\" is not standard base64 with padding", field);
    return *std::move(bytes);
}

Result<std::string> idempotency_key_of(json::value value, std::string_view field) {
    std::string key = SF_TRY(bytes_of(value, field));
    // In a `NewRecord` an empty key stands for none, which is not what such a line means.
    if (key.empty()) return fail(invalid, "\"{}\" is empty; leave it out, or use null", field);
    return key;
}

Result<Sequence> sequence_of(json::value value, std::string_view field) {
    std::uint64_t sequence = 0;
    if (value.get(sequence) == simdjson::SUCCESS) return sequence;
    return fail(invalid, "\"{}\" takes a whole number that is 0 or more", field);
}

Result<void> read_header_pairs(json::array pairs, std::string_view field, Headers& headers) {
    for (json::value pair : pairs) {
        std::vector<std::string> parts;
        if (pair.type().value() == json_type::array) {
            for (json::value part : pair.get_array()) {
                parts.push_back(SF_TRY(bytes_of(part, field)));
                if (parts.size() > 2) break;
            }
        }
        if (parts.size() != 2) return fail(invalid, "\"{}\" takes [name, value] pairs", field);
        headers.add(parts[0], parts[1]);
    }
    return {};
}

Result<void> read_headers(json::value value, std::string_view field, Headers& headers) {
    const json_type type = value.type();
    if (type == json_type::array) return read_header_pairs(value.get_array(), field, headers);
    if (type != json_type::object) return fail(invalid, "\"{}\" takes an object", field);
    for (json::field header : value.get_object()) {
        const std::string_view name = header.unescaped_key();
        headers.add(name, SF_TRY(bytes_of(header.value(), field)));
    }
    return {};
}

Result<void> read_field(std::string_view name, json::value value, JsonRecord& record) {
    if (name == "payload") return set_once(record.payload, bytes_of(value, name), "payload");
    if (is_null(value)) return {};
    if (name == "payload_base64") return set_once(record.payload, bytes_of(value, name), "payload");
    if (name == "key") return set_once(record.key, string_of(value, name), "key");
    if (name == "timestamp") return set_once(record.timestamp, time_of(value, name), "timestamp");
    if (name == "deliver_at")
        return set_once(record.deliver_at, time_of(value, name), "deliver_at");
    if (name == "headers" || name == "headers_base64") {
        return read_headers(value, name, record.headers);
    }
    if (name == "partition_key" || name == "partition_key_base64") {
        return set_once(record.partition_key, bytes_of(value, name), "partition key");
    }
    if (name == "idempotency_key" || name == "idempotency_key_base64") {
        return set_once(record.idempotency_key, idempotency_key_of(value, name), "idempotency key");
    }
    if (name == "expected_last") {
        return set_once(record.expected_last, sequence_of(value, name), "expected_last");
    }
    if (name != "sequence" && name != "retry_for" && !record.unknown_field) {
        record.unknown_field = name;
    }
    return walk(value, 0);
}

}  // namespace

NdjsonParser::NdjsonParser() : line_(std::make_unique<JsonLine>("ndjson", JsonStrings::utf8)) {}

NdjsonParser::~NdjsonParser() = default;

Result<JsonRecord> NdjsonParser::parse(std::string_view line) {
    JsonRecord record;
    SF_TRY(line_->read(line, [&](std::string_view name, json::value value) {
        return read_field(name, value, record);
    }));
    if (!record.payload) {
        return fail(invalid,
                    "there is no \"payload\" or \"payload_base64\": to store each line as it is, "
                    "use --input text");
    }
    return record;
}

}  // namespace streamfile::tools
