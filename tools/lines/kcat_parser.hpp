#pragma once

#include "format/text/text.hpp"
#include "tools/lines/json_record.hpp"

#include <streamfile/error.hpp>

#include <memory>
#include <string_view>

namespace streamfile::tools {

class JsonLine;

/// Reads the lines that `kcat -J` prints for Kafka's messages. They are JSON, except that kcat
/// leaves bytes that are not UTF-8 in its strings.
class KcatParser {
public:
    KcatParser();
    ~KcatParser();

    /// Fails if the input was saved as UTF-16, or with lines that end in CR alone. Call it for a
    /// line that did not parse, to get a more helpful error.
    static Result<void> check_encoding(const detail::Line& line);

    /// Parses a line. On success, the record's `payload` is set.
    Result<JsonRecord> parse(std::string_view line);

    /// Whether the line looks like kcat's output: it has all the fields that kcat always prints,
    /// and none of those that only ssdump's ndjson format has.
    bool recognizes(std::string_view line);

private:
    std::unique_ptr<JsonLine> line_;
};

}  // namespace streamfile::tools
