#pragma once

#include "engine/log/log.hpp"

#include <string>
#include <vector>

namespace streamfile::detail {

/// Returns a sentence for each fault that shows without reading the records: in the header, the
/// slots, the file's size or the catalog.
Result<std::vector<std::string>> known_damage(Log& log);

std::string describe_hole(Extent hole);

}  // namespace streamfile::detail
