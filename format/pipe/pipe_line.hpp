#pragma once

#include "format/seastreamer/envelope.hpp"
#include "format/text/text.hpp"

#include <optional>
#include <string>

// SeaStreamer's lines: `[time | key | sequence | shard] payload`. See docs/format-seastreamer.md.
namespace streamfile::detail {

inline constexpr std::size_t max_pipe_line_bytes = max_envelope_bytes + 1024;

/// A parsed line. Its views point into the line's bytes.
struct PipeLine {
    /// The whole line, without a leading byte order mark or a trailing CR.
    std::string_view text;
    std::optional<Timestamp> time;
    /// Empty if the line has no key.
    std::string_view key;
    std::optional<Sequence> sequence;
    /// The payload. If it is an envelope, it is still wrapped; `EnvelopeOpener` unwraps it.
    std::string_view payload;
    /// True if the line starts with `[` but no valid fields follow, so that all of it is payload.
    bool has_stray_bracket = false;
};

/// Returns the warning to log for the first line that has `has_stray_bracket` set.
std::string stray_bracket_warning(const PipeLine& line);

class PipeLineParser {
public:
    /// Parses a line, and returns nothing if it is blank. Fails only if the line is not text, or if
    /// its time is out of range.
    Result<std::optional<PipeLine>> parse(const Line& line);

private:
    /// Reads the text between the brackets into `line`. Returns false if it is not valid fields.
    Result<bool> read_fields(std::string_view fields, PipeLine& line);
    Result<std::optional<Timestamp>> read_time(std::string_view field);

    /// The last time that was parsed, and its text. Neighbouring lines often share a time, and
    /// parsing it costs more than parsing the rest of the line.
    std::string time_text_;
    std::optional<Timestamp> time_;
};

/// Appends the record's line, without an LF. The time is rounded down to a millisecond.
void append_pipe_line(std::string& out, const Record& record);

}  // namespace streamfile::detail
