#pragma once

#include "tools/lines/line_format.hpp"

#include <streamfile/record.hpp>

#include <string>

namespace streamfile::tools {

/// Appends a comma and a JSON field called `name` that holds `bytes`. If the bytes are not UTF-8,
/// they are encoded as base64, and the field's name gets the suffix `_base64`.
void append_json_bytes(std::string& out, std::string_view name, std::string_view bytes);

/// Appends the record's line, with its LF.
void append_record(std::string& out, const Record& record, LineFormat format);

}  // namespace streamfile::tools
