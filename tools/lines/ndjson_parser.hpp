#pragma once

#include "tools/lines/json_record.hpp"

#include <streamfile/error.hpp>

#include <memory>
#include <string_view>

namespace streamfile::tools {

class JsonLine;

/// Reads ndjson, which has one JSON object on each line. It accepts the lines that `ssdump cat
/// --format ndjson` prints, and the looser forms that docs/tools.md describes.
class NdjsonParser {
public:
    NdjsonParser();
    ~NdjsonParser();

    /// Parses a line. On success, the record's `payload` is set.
    Result<JsonRecord> parse(std::string_view line);

private:
    std::unique_ptr<JsonLine> line_;
};

}  // namespace streamfile::tools
