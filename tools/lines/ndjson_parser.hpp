#pragma once

#include <streamfile/error.hpp>
#include <streamfile/record.hpp>

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace streamfile::tools {

/// What one line of ndjson says.
struct NdjsonRecord {
    std::optional<std::string> key;
    std::optional<Timestamp> timestamp;
    Headers headers;
    std::optional<std::string> partition_key;
    std::optional<std::string> payload;
    /// The first field that is no part of the format.
    std::optional<std::string> unknown_field;
};

/// Reads the lines that `append_record` writes as ndjson, and those that people write like them.
class NdjsonParser {
public:
    NdjsonParser();
    ~NdjsonParser();

    /// A record that is returned has a payload.
    Result<NdjsonRecord> parse(std::string_view line);

private:
    struct Buffers;
    std::unique_ptr<Buffers> buffers_;
};

}  // namespace streamfile::tools
