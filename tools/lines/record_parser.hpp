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
    /// `key` is used for a line that names no key, and may be empty. Each of `headers` is added to
    /// every record that has no header of that name.
    RecordParser(InputFormat format, std::string key, Headers headers);

    /// Returns the size limit of a line. A longer one cannot hold a record that is within the
    /// limits.
    [[nodiscard]] std::size_t max_line_bytes() const;

    /// Parses a line, and returns nothing if it is a blank one that the format skips. The record's
    /// views last until the next call, and no longer than the line's bytes.
    Result<std::optional<NewRecord>> parse(const detail::Line& line);

private:
    /// These two read a line into `parsed_`, and return false if it is blank.
    Result<bool> read_kcat(const detail::Line& line);
    Result<bool> read_ndjson(const detail::Line& line);
    Result<NewRecord> parsed_record(std::uint64_t line_number);
    Result<NewRecord> open_pipe_line(const detail::PipeLine& line, std::uint64_t line_number);
    /// Returns a record's `own` headers, plus those of `headers_` whose names it does not have.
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
