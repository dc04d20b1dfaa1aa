#pragma once

#include "format/seastreamer/envelope.hpp"
#include "format/text/text.hpp"

#include <optional>
#include <string>

// SeaStreamer's lines: `[time | key | sequence | shard] payload`. See docs/format-seastreamer.md.
namespace streamfile::detail {

inline constexpr std::size_t max_pipe_line_bytes = max_envelope_bytes + 1024;

/// Its views point into the line.
struct PipeLine {
    /// All of it, without what editors put around text.
    std::string_view text;
    std::optional<Timestamp> time;
    /// Empty if the line names none.
    std::string_view key;
    std::optional<Sequence> sequence;
    /// Still in its envelope, if it has one.
    std::string_view payload;
    bool has_stray_bracket = false;
};

/// What to say, once, of a line with `has_stray_bracket`.
std::string stray_bracket_warning(const PipeLine& line);

class PipeLineParser {
public:
    /// Nothing for a blank line. Fails only on what is not text, and on a time out of range.
    Result<std::optional<PipeLine>> parse(const Line& line);

private:
    Result<bool> read_fields(std::string_view fields, PipeLine& line);
    Result<std::optional<Timestamp>> read_time(std::string_view field);

    /// Neighbouring lines often share a time, which costs more to parse than all the rest.
    std::string time_text_;
    std::optional<Timestamp> time_;
};

/// Appends the record's line, without an LF. The time is rounded down to a millisecond.
void append_pipe_line(std::string& out, const Record& record);

}  // namespace streamfile::detail
