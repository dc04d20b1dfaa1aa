#pragma once

#include <cstdint>
#include <string_view>

namespace streamfile::detail {

/// Returns the XXH3-64 hash of `bytes`.
std::uint64_t checksum(std::string_view bytes, std::uint64_t seed = 0);

}  // namespace streamfile::detail
