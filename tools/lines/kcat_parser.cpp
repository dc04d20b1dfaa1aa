#include "tools/lines/kcat_parser.hpp"

#include "format/text/time_text.hpp"
#include "tools/lines/json_line.hpp"

#include <array>
#include <charconv>

namespace streamfile::tools {
namespace {

using detail::fail;

/// The timestamp that Kafka reports for a message without one.
constexpr Timestamp no_kafka_time{std::chrono::milliseconds{-1}};

struct KcatMessage {
    JsonRecord record;
    bool has_unknown_time_type = false;
};

template <std::size_t size>
bool is_among(const std::array<std::string_view, size>& names, std::string_view name) {
    return std::ranges::find(names, name) != names.end();
}

/// Reads the field `ts`. It is milliseconds since 1970, unless a filter such as jq has turned it
/// into a string.
Result<Timestamp> kafka_time_of(json::value value) {
    using std::chrono::milliseconds;
    const bool is_string = value.type().value() == json_type::string;
    const std::string_view text = SF_TRY(text_of(value));
    if (is_string) return detail::parse_timestamp(text);
    constexpr milliseconds greatest = std::chrono::floor<milliseconds>(Timestamp::duration::max());
    milliseconds::rep count = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
    if (error != std::errc{} || end != text.data() + text.size() || count > greatest.count() ||
        count < -greatest.count()) {
        return fail(ErrorCode::invalid_argument,
                    "\"ts\" takes whole milliseconds since 1970, up to the year 2262, not {}",
                    detail::quoted(text));
    }
    return Timestamp{milliseconds{count}};
}

Result<void> add_kafka_header(std::string_view name, json::value value, Headers& headers) {
    headers.add(name, is_null(value) ? std::string_view{} : SF_TRY(text_of(value)));
    return {};
}

/// Reads headers from an array of alternating names and values, which is what kcat prints.
Result<void> read_header_list(json::array list, Headers& headers) {
    std::optional<std::string_view> name;
    for (json::value element : list) {
        if (name) {
            SF_TRY(add_kafka_header(*name, element, headers));
            name.reset();
        } else {
            name = SF_TRY(string_of(element, "headers"));
        }
    }
    if (!name) return {};
    return fail(ErrorCode::invalid_argument, "the header {} has no value", detail::quoted(*name));
}

/// Reads headers from a JSON object that maps names to values, which is the form that kcat's help
/// shows. Some builds of kcat print an array of values for each name.
Result<void> read_header_object(json::object object, Headers& headers) {
    for (json::field header : object) {
        const std::string_view name = header.unescaped_key();
        json::value values = header.value();
        if (values.type().value() != json_type::array) {
            SF_TRY(add_kafka_header(name, values, headers));
            continue;
        }
        for (json::value one : values.get_array()) SF_TRY(add_kafka_header(name, one, headers));
    }
    return {};
}

Result<void> read_kafka_headers(json::value value, Headers& headers) {
    const json_type type = value.type();
    if (type == json_type::array) return read_header_list(value.get_array(), headers);
    if (type == json_type::object) return read_header_object(value.get_object(), headers);
    return fail(ErrorCode::invalid_argument, "\"headers\" takes an array or an object");
}

Result<void> read_kcat_field(std::string_view name, json::value value, KcatMessage& message) {
    JsonRecord& record = message.record;
    if (is_null(value)) {
        if (name != "payload") return {};
        record.is_tombstone = true;
        return set_once(record.payload, Result<std::string>{}, "payload");
    }
    if (name == "payload") return set_once(record.payload, text_of(value), "payload");
    if (name == "topic") return set_once(record.key, string_of(value, name), "topic");
    if (name == "key") return set_once(record.partition_key, text_of(value), "key");
    if (name == "ts") return set_once(record.timestamp, kafka_time_of(value), "time");
    if (name == "headers") return read_kafka_headers(value, record.headers);
    if (name == "tstype") {
        message.has_unknown_time_type = SF_TRY(text_of(value)) == "unknown";
        return {};
    }
    if (name == "key_error" || name == "payload_error") {
        return fail(ErrorCode::invalid_argument,
                    "kcat left out a {} that it could not decode ({}): run it without -s to get "
                    "the bytes",
                    name.substr(0, name.find('_')), detail::quoted(SF_TRY(text_of(value))));
    }
    constexpr std::array<std::string_view, 5> ignored{"partition", "offset", "broker",
                                                      "key_schema_id", "value_schema_id"};
    if (!is_among(ignored, name) && !record.unknown_field) record.unknown_field = name;
    return walk(value, 0);
}

}  // namespace

KcatParser::KcatParser() : line_(std::make_unique<JsonLine>("kcat -J", JsonStrings::any_bytes)) {}

KcatParser::~KcatParser() = default;

Result<void> KcatParser::check_encoding(const detail::Line& line) {
    std::string masked{line.bytes};
    mask_to_ascii(masked);
    SF_TRY(detail::text_of({masked, line.number, line.terminated}, ""));
    return {};
}

Result<JsonRecord> KcatParser::parse(std::string_view line) {
    KcatMessage message;
    SF_TRY(line_->read(line, [&](std::string_view name, json::value value) {
        return read_kcat_field(name, value, message);
    }));
    JsonRecord& record = message.record;
    if (!record.payload) {
        return fail(ErrorCode::invalid_argument,
                    "there is no \"payload\", which kcat -C -J prints for every message");
    }
    // If kcat's librdkafka does not support timestamps, kcat prints 0 with the type "unknown".
    if (record.timestamp == no_kafka_time ||
        (record.timestamp == Timestamp{} && message.has_unknown_time_type)) {
        record.timestamp.reset();
    }
    return std::move(record);
}

bool KcatParser::recognizes(std::string_view line) {
    if (line.find("\"offset\"") == line.npos) return false;
    static constexpr std::array<std::string_view, 5> always{"topic", "partition", "offset", "key",
                                                            "payload"};
    static constexpr std::array<std::string_view, 5> never{
        "sequence", "timestamp", "partition_key", "partition_key_base64", "headers_base64"};
    std::size_t found = 0;
    bool is_ndjson = false;
    const Result<void> read = line_->read(line, [&](std::string_view name, json::value value) {
        found += is_among(always, name) ? 1 : 0;
        is_ndjson |= is_among(never, name);
        return walk(value, 0);
    });
    return read && found == always.size() && !is_ndjson;
}

}  // namespace streamfile::tools
