#include "format/pipe/pipe_line.hpp"

#include "format/errors/try.hpp"
#include "format/text/name.hpp"
#include "format/text/time_reader.hpp"
#include "format/text/time_text.hpp"

#include <charconv>

namespace streamfile::detail {
namespace {

constexpr std::size_t max_time_bytes = 128;

std::optional<std::uint64_t> read_number(std::string_view field) {
    std::uint64_t number = 0;
    const auto [end, error] = std::from_chars(field.begin(), field.end(), number);
    return error == std::errc{} && end == field.end() ? std::optional{number} : std::nullopt;
}

/// Whether to try reading the first field in a line's brackets as a time. If it is the only field
/// (`is_alone`), it must start with a year and a dash, as in `[2026-01-02]`. Other programs' logs
/// often start each line with a date in brackets, and a date in any other form stays in the
/// payload.
bool may_be_time(std::string_view field, bool is_alone) {
    if (field.size() > max_time_bytes) return false;
    if (!is_alone) return true;
    const std::size_t after_year = field.find_first_not_of("+0123456789");
    return after_year >= 4 && after_year != field.npos && field[after_year] == '-';
}

}  // namespace

std::string stray_bracket_warning(const PipeLine& line) {
    std::string warning =
        "its bracket is not [time | key | sequence | shard], so the whole line is a payload with "
        "no key; later lines like it are not mentioned";
    const std::size_t end = line.payload.find_first_of("|]");
    if (end == line.payload.npos) return warning;
    const std::string_view field = trimmed(line.payload.substr(1, end - 1));
    if (!may_be_time(field, line.payload[end] == ']')) return warning;
    const Result<std::optional<Timestamp>> time = recognize_timestamp(field);
    return time ? warning : warning + "; as a time, " + time.error().message;
}

Result<std::optional<PipeLine>> PipeLineParser::parse(const Line& line) {
    // Other programs write a payload that contains a NUL without putting it in an envelope. So NUL
    // is allowed in a line that starts with `[`, unless the very next byte is a NUL. That is how a
    // line of UTF-16 would start, and UTF-16 must still be refused.
    const bool is_narrow = line.bytes.size() > 1 && line.bytes[0] == '[' && line.bytes[1] != '\0';
    std::string_view text = SF_TRY(
        text_of(line, "; other bytes need an envelope", is_narrow ? Nul::allowed : Nul::refused));
    // Concatenated files have byte order marks on later lines too. If such a mark were not removed,
    // it would hide the opening bracket, and the line would lose its key.
    if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
    const std::string_view rest = trimmed(text);
    if (rest.empty()) return std::nullopt;

    PipeLine parsed{text, {}, {}, {}, rest, rest.starts_with('[')};
    if (!parsed.has_stray_bracket) return parsed;
    const std::size_t end = rest.find(']');
    PipeLine headed{text, {}, {}, {}, {}, false};
    if (end == rest.npos || !SF_TRY(read_fields(rest.substr(1, end - 1), headed))) return parsed;
    headed.payload = trimmed(rest.substr(end + 1));
    return headed;
}

Result<bool> PipeLineParser::read_fields(std::string_view fields, PipeLine& line) {
    enum class Field : std::uint8_t { time, key, sequence, shard, none };
    for (Field next = Field::time; next != Field::none;) {
        const std::size_t end = fields.find('|');
        const std::string_view field = trimmed(fields.substr(0, end));
        if (next <= Field::key && is_name(field)) {
            line.key = field;
            next = Field::sequence;
        } else if (next == Field::time && may_be_time(field, end == fields.npos) &&
                   (line.time = SF_TRY(read_time(field)))) {
            next = Field::key;
        } else if (next == Field::sequence && (line.sequence = read_number(field))) {
            next = Field::shard;
        } else if (next == Field::shard && read_number(field)) {
            next = Field::none;
        } else {
            return false;
        }
        if (end == fields.npos) return true;
        fields.remove_prefix(end + 1);
    }
    return false;
}

Result<std::optional<Timestamp>> PipeLineParser::read_time(std::string_view field) {
    if (field != time_text_) {
        const Result<std::optional<Timestamp>> parsed = recognize_timestamp(field);
        if (!parsed && parsed.error().code == ErrorCode::limit_exceeded) SF_TRY(parsed);
        time_ = parsed.value_or(std::nullopt);
        time_text_ = field;
    }
    return time_;
}

void append_pipe_line(std::string& out, const Record& record) {
    out += '[';
    append_timestamp(out, record.timestamp);
    out.resize(out.size() - std::string_view{"000000Z"}.size());
    out.append(" | ").append(record.key).append(" | ");
    out.append(std::to_string(record.sequence)).append("] ");
    append_enveloped(out, record, Carrier::pipe);
}

}  // namespace streamfile::detail
