#pragma once

#include "format/pipe/pipe_line.hpp"
#include "format/seastreamer/envelope.hpp"
#include "format/text/time_text.hpp"
#include "tests/support/any_record.hpp"

namespace streamfile::testing {

/// Returns the pipe line of a record with these contents, and with a fixed time, key and sequence.
inline std::string line_of(const Contents& contents) {
    const Headers headers = contents.owned_headers();
    std::string line;
    detail::append_pipe_line(
        line, {"jobs", 12, *detail::parse_timestamp("2031-05-06T07:08:09.987654321Z"), headers,
               contents.payload, contents.partition_key, ""});
    return line;
}

/// Returns the contents of a record with this payload, after opening its envelope if it has one.
inline Contents open_envelope(std::string_view payload) {
    Record record;
    record.payload = payload;
    detail::EnvelopeOpener opener;
    opener.open(record);
    return Contents::of(record);
}

}  // namespace streamfile::testing
