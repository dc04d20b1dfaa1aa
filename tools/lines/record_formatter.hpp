#pragma once

#include "tools/lines/line_format.hpp"

#include <streamfile/record.hpp>

#include <string>

namespace streamfile::tools {

/// Appends the record's line, with its LF.
void append_record(std::string& out, const Record& record, LineFormat format);

}  // namespace streamfile::tools
