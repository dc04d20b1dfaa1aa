#include "tools/lines/record_parser.hpp"

#include "format/name.hpp"
#include "format/try.hpp"
#include "tools/cli/diagnostics.hpp"
#include "tools/text/escape.hpp"

#include <streamfile/limits.hpp>

#include <algorithm>
#include <utility>

namespace streamfile::tools {
namespace {

using detail::fail;

constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

/// The line without what editors put around text, if it is text.
Result<std::string_view> text_of(const Line& line, std::string_view other_remedy) {
    std::string_view text = line.bytes;
    // UTF-16 without a byte order mark would pass for UTF-8, but for its NUL bytes.
    if (const std::size_t bad = std::min(utf8_prefix_bytes(text), text.find('\0'));
        bad < text.size()) {
        return fail(ErrorCode::invalid_argument,
                    "byte {} is 0x{:02x}, which is not UTF-8 text: if the input is UTF-16 or "
                    "Latin-1, convert it with iconv{}",
                    bad + 1, static_cast<unsigned char>(text[bad]), other_remedy);
    }
    if (line.number == 1 && text.starts_with(byte_order_mark)) {
        text.remove_prefix(byte_order_mark.size());
    }
    if (text.ends_with('\r')) text.remove_suffix(1);
    if (line.number == 1 && !line.terminated && text.find('\r') != text.npos) {
        return fail(ErrorCode::invalid_argument,
                    "the input's lines end in CR alone: convert it with tr '\\r' '\\n'{}",
                    other_remedy);
    }
    return text;
}

}  // namespace

RecordParser::RecordParser(LineFormat format, std::string key, Headers headers)
    : format_(format), key_(std::move(key)), headers_(std::move(headers)) {}

std::size_t RecordParser::max_line_bytes() const {
    // JSON spells a control character in six bytes. The extra MiB holds all the other fields.
    if (format_ == LineFormat::ndjson) return 6 * limits::payload_bytes + (std::size_t{1} << 20);
    return limits::payload_bytes + byte_order_mark.size() + 1;
}

Result<std::optional<NewRecord>> RecordParser::parse(const Line& line) {
    NewRecord record{.key = key_, .payload = line.bytes, .headers = headers_};
    if (format_ == LineFormat::text) {
        record.payload = SF_TRY(text_of(line, "; to store any bytes, use --input raw"));
        if (record.payload.empty()) return std::nullopt;
    } else if (format_ == LineFormat::ndjson) {
        const std::string_view text = SF_TRY(text_of(line, ""));
        if (text.find_first_not_of(" \t\r") == text.npos) return std::nullopt;
        record = SF_TRY(parse_ndjson(text, line.number));
    }
    return record;
}

Result<NewRecord> RecordParser::parse_ndjson(std::string_view text, std::uint64_t line_number) {
    parsed_ = SF_TRY(ndjson_parser_.parse(text));
    if (!parsed_.key && key_.empty()) {
        return fail(ErrorCode::invalid_argument, "there is no \"key\", and no --key to stand in");
    }
    if (parsed_.unknown_field && !std::exchange(told_of_unknown_field_, true)) {
        note(fmt::format("line {}: the field {} is not stored, nor is any other unknown field",
                         line_number, detail::quoted(*parsed_.unknown_field)));
    }
    if (!headers_.empty()) {
        const Headers own = parsed_.headers;
        for (const Header header : headers_) {
            if (!own.find(header.name)) parsed_.headers.add(header.name, header.value);
        }
    }
    NewRecord record{.key = parsed_.key ? *parsed_.key : key_,
                     .payload = *parsed_.payload,
                     .headers = parsed_.headers,
                     .timestamp = parsed_.timestamp};
    if (parsed_.partition_key) record.partition_key = *parsed_.partition_key;
    return record;
}

}  // namespace streamfile::tools
