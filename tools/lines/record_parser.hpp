#pragma once

#include "format/pipe/pipe_line.hpp"
#include "tools/lines/kcat_parser.hpp"
#include "tools/lines/line_format.hpp"
#include "tools/lines/ndjson_parser.hpp"

#include <streamfile/error.hpp>
#include <streamfile/record.hpp>

#include <optional>
#include <string>

namespace streamfile::tools {

/// Turns lines of input into records.
class RecordParser {
public:
    /// `key` and `headers` are for every record whose line does not name them. `key` may be empty.
    RecordParser(InputFormat format, std::string key, Headers headers);

    /// No longer line can hold a record that is within the limits.
    [[nodiscard]] std::size_t max_line_bytes() const;

    /// Nothing for a line that is not data. The record lasts until the next call, and no longer
    /// than the line.
    Result<std::optional<NewRecord>> parse(const detail::Line& line);

private:
    /// These read a line into `parsed_`, and give false for a blank one.
    Result<bool> read_kcat(const detail::Line& line);
    Result<bool> read_ndjson(const detail::Line& line);
    Result<NewRecord> parsed_record(std::uint64_t line_number);
    Result<NewRecord> open_pipe_line(const detail::PipeLine& line, std::uint64_t line_number);
    /// Adds the headers that are for every record.
    HeadersView with_common(HeadersView own);

    InputFormat format_;
    std::string key_;
    Headers headers_;
    Headers merged_;
    NdjsonParser ndjson_parser_;
    KcatParser kcat_parser_;
    JsonRecord parsed_;
    bool told_of_tombstone_ = false;
    bool told_of_unknown_field_ = false;
    detail::PipeLineParser pipe_parser_;
    detail::EnvelopeOpener opener_;
    bool told_of_stray_bracket_ = false;
};

}  // namespace streamfile::tools
