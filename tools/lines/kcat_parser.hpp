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

    /// Names the cause if a line does not parse because it was saved as UTF-16, or with CR alone.
    static Result<void> check_saving(const detail::Line& line);

    /// A record that is returned has a payload.
    Result<JsonRecord> parse(std::string_view line);

    /// Whether the line has the fields that kcat always prints, and none that only ndjson has.
    bool recognizes(std::string_view line);

private:
    std::unique_ptr<JsonLine> line_;
};

}  // namespace streamfile::tools
