#pragma once

#include "engine/log/log.hpp"

#include <string>
#include <vector>

namespace streamfile::detail {

/// The damage that shows in the first pages, the file's size and the catalog, a sentence each.
Result<std::vector<std::string>> known_damage(const Log& log);

std::string describe_hole(Extent hole);

}  // namespace streamfile::detail
