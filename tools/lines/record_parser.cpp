#include "tools/lines/record_parser.hpp"

#include "format/errors/try.hpp"
#include "format/text/name.hpp"
#include "tools/cli/diagnostics.hpp"

#include <streamfile/limits.hpp>

#include <utility>

namespace streamfile::tools {

using detail::fail;

namespace {

/// Returns a line's JSON, or an empty view if the line is blank. A byte order mark is skipped at
/// the start of any line, not only the first, because the input may be several files joined
/// together.
std::string_view json_of(const detail::Line& line) {
    std::string_view json = line.bytes;
    if (json.starts_with(detail::byte_order_mark))
        json.remove_prefix(detail::byte_order_mark.size());
    return json.find_first_not_of(" \t\r") == json.npos ? std::string_view{} : json;
}

}  // namespace

RecordParser::RecordParser(InputFormat format, std::string key, Headers headers)
    : format_(format), key_(std::move(key)), headers_(std::move(headers)) {}

std::size_t RecordParser::max_line_bytes() const {
    // A payload may grow sixfold in JSON, where the escape for a control character takes six bytes.
    // The extra MiB holds all the other fields.
    if (format_ == InputFormat::ndjson || format_ == InputFormat::kcat) {
        return 6 * limits::payload_bytes + (std::size_t{1} << 20);
    }
    if (format_ == InputFormat::pipe) return detail::max_pipe_line_bytes;
    return limits::payload_bytes + detail::byte_order_mark.size() + 1;
}

Result<std::optional<NewRecord>> RecordParser::parse(const detail::Line& line) {
    NewRecord record{.key = key_, .payload = line.bytes, .headers = headers_};
    if (format_ == InputFormat::text) {
        record.payload = SF_TRY(text_of(line, "; to store any bytes, use --input raw"));
        if (record.payload.empty()) return std::nullopt;
    } else if (format_ == InputFormat::ndjson || format_ == InputFormat::kcat) {
        if (!SF_TRY(format_ == InputFormat::kcat ? read_kcat(line) : read_ndjson(line)))
            return std::nullopt;
        record = SF_TRY(parsed_record(line.number));
    } else if (format_ == InputFormat::pipe) {
        const std::optional<detail::PipeLine> parsed = SF_TRY(pipe_parser_.parse(line));
        if (!parsed) return std::nullopt;
        record = SF_TRY(open_pipe_line(*parsed, line.number));
    }
    return record;
}

Result<bool> RecordParser::read_kcat(const detail::Line& line) {
    const std::string_view json = json_of(line);
    if (json.empty()) return false;
    Result<JsonRecord> parsed = kcat_parser_.parse(json);
    if (!parsed) SF_TRY(KcatParser::check_encoding(line));
    parsed_ = SF_TRY(std::move(parsed));
    return true;
}

Result<bool> RecordParser::read_ndjson(const detail::Line& line) {
    const std::string_view json = json_of(line);
    if (json.empty()) return false;
    Result<JsonRecord> parsed = detail::text_of(line, "").and_then(
        [&](std::string_view) { return ndjson_parser_.parse(json); });
    if ((!parsed || parsed->unknown_field) && kcat_parser_.recognizes(json)) {
        return fail(ErrorCode::invalid_argument,
                    "this is a line of kcat -J, whose topic, key and time ndjson would get "
                    "wrong: use --input kcat");
    }
    if (!parsed) return tl::unexpected(parsed.error());
    parsed_ = *std::move(parsed);
    return true;
}

Result<NewRecord> RecordParser::parsed_record(std::uint64_t line_number) {
    if (!parsed_.key && key_.empty()) {
        return fail(ErrorCode::invalid_argument, "there is no \"{}\", and no --key to stand in",
                    format_ == InputFormat::kcat ? "topic" : "key");
    }
    if (parsed_.is_tombstone && !std::exchange(told_of_tombstone_, true)) {
        note(
            fmt::format("line {}: a tombstone's null payload is stored as an empty one, here and "
                        "in later lines",
                        line_number));
    }
    if (parsed_.unknown_field && !std::exchange(told_of_unknown_field_, true)) {
        note(fmt::format("line {}: the field {} is not stored, nor is any other unknown field",
                         line_number, detail::quoted(*parsed_.unknown_field)));
    }
    NewRecord record{.key = parsed_.key ? *parsed_.key : key_,
                     .payload = *parsed_.payload,
                     .headers = with_common(parsed_.headers),
                     .timestamp = parsed_.timestamp,
                     .expected_last = parsed_.expected_last,
                     .deliver_at = parsed_.deliver_at};
    if (parsed_.idempotency_key) record.idempotency_key = *parsed_.idempotency_key;
    if (parsed_.partition_key) record.partition_key = *parsed_.partition_key;
    return record;
}

Result<NewRecord> RecordParser::open_pipe_line(const detail::PipeLine& line,
                                               std::uint64_t line_number) {
    if (line.has_stray_bracket && !std::exchange(told_of_stray_bracket_, true)) {
        note(fmt::format("line {}: {}", line_number, detail::stray_bracket_warning(line)));
    }
    if (line.key.empty() && key_.empty()) {
        return fail(ErrorCode::invalid_argument, "there is no [key], and no --key to stand in");
    }
    Record opened;
    opened.payload = line.payload;
    opener_.open(opened);
    return NewRecord{line.key.empty() ? key_ : line.key, opened.payload,
                     with_common(opened.headers), opened.partition_key, line.time};
}

HeadersView RecordParser::with_common(HeadersView own) {
    if (headers_.empty()) return own;
    merged_ = own;
    for (const Header header : headers_) {
        if (!own.find(header.name)) merged_.add(header.name, header.value);
    }
    return merged_;
}

}  // namespace streamfile::tools
