#include "tools/lines/record_formatter.hpp"

#include "format/bytes/base64.hpp"
#include "format/pipe/pipe_line.hpp"
#include "format/text/text.hpp"
#include "format/text/time_text.hpp"
#include "tools/text/escape.hpp"

#include <streamfile/subscriptions.hpp>

#include <algorithm>
#include <utility>

namespace streamfile::tools {
namespace {

/// Appends `append_one(header)` for each header, between the two `brackets`.
template <class AppendOne>
void append_list(std::string& out, HeadersView headers, std::string_view brackets,
                 std::string_view separator, const AppendOne& append_one) {
    out += brackets.front();
    std::string_view before;
    for (const Header header : headers) {
        out += std::exchange(before, separator);
        append_one(header);
    }
    out += brackets.back();
}

void append_text(std::string& out, const Record& record) {
    detail::append_timestamp(out, record.timestamp);
    out += ' ';
    append_printable(out, record.key);
    out += ' ';
    out += std::to_string(record.sequence);
    out += ' ';
    if (const auto subscription = retry_for(record)) {
        out += "(retry for ";
        append_printable(out, *subscription);
        out += ") ";
    }
    if (const std::optional<Timestamp> due = deliver_at(record)) {
        detail::append_timestamp(out += "(delayed until ", *due);
        out += ") ";
    }
    append_list(out, record.headers, "[]", ", ", [&](Header header) {
        append_printable(out, header.name, "\\],=");
        out += '=';
        append_printable(out, header.value, "\\],");
    });
    out += ' ';
    append_printable(out, record.payload, "\\");
}

void append_json_base64(std::string& out, std::string_view bytes) {
    out += '"';
    detail::append_base64(out, bytes);
    out += '"';
}

/// Appends the field `headers` if all headers are UTF-8, and otherwise `headers_base64`. They are
/// never split between the two, so that their order is kept.
void append_json_headers(std::string& out, HeadersView headers) {
    const auto all_utf8 = [&](std::string_view Header::* part) {
        return std::all_of(headers.begin(), headers.end(),
                           [&](const Header& header) { return detail::is_utf8(header.*part); });
    };
    if (!all_utf8(&Header::name)) {
        out += ",\"headers_base64\":";
        append_list(out, headers, "[]", ",", [&](Header header) {
            out += '[';
            append_json_base64(out, header.name);
            out += ',';
            append_json_base64(out, header.value);
            out += ']';
        });
        return;
    }
    const bool text = all_utf8(&Header::value);
    const auto append_value = text ? append_json_string : append_json_base64;
    out += text ? ",\"headers\":" : ",\"headers_base64\":";
    append_list(out, headers, "{}", ",", [&](Header header) {
        append_json_string(out, header.name);
        out += ':';
        append_value(out, header.value);
    });
}

void append_ndjson(std::string& out, const Record& record) {
    out += "{\"key\":";
    append_json_string(out, record.key);
    out += ",\"sequence\":";
    out += std::to_string(record.sequence);
    out += ",\"timestamp\":\"";
    detail::append_timestamp(out, record.timestamp);
    out += '"';
    if (const auto subscription = retry_for(record)) {
        append_json_bytes(out, "retry_for", *subscription);
    }
    if (const std::optional<Timestamp> due = deliver_at(record)) {
        detail::append_timestamp(out += R"(,"deliver_at":")", *due);
        out += '"';
    }
    if (!record.partition_key.empty()) {
        append_json_bytes(out, "partition_key", record.partition_key);
    }
    append_json_headers(out, record.headers);
    append_json_bytes(out, "payload", record.payload);
    out += '}';
}

}  // namespace

void append_json_bytes(std::string& out, std::string_view name, std::string_view bytes) {
    out += ",\"";
    out += name;
    if (detail::is_utf8(bytes)) {
        out += "\":";
        append_json_string(out, bytes);
    } else {
        out += "_base64\":";
        append_json_base64(out, bytes);
    }
}

void append_record(std::string& out, const Record& record, LineFormat format) {
    switch (format) {
        case LineFormat::text:
            append_text(out, record);
            break;
        case LineFormat::ndjson:
            append_ndjson(out, record);
            break;
        case LineFormat::raw:
            out += record.payload;
            break;
        case LineFormat::pipe:
            detail::append_pipe_line(out, record);
            break;
    }
    out += '\n';
}

}  // namespace streamfile::tools
