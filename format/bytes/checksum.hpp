#pragma once

#include <cstdint>
#include <string_view>

namespace streamfile::detail {

/// XXH3-64.
std::uint64_t checksum(std::string_view bytes, std::uint64_t seed = 0);

}  // namespace streamfile::detail
