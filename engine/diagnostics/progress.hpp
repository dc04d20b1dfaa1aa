#pragma once

#include "format/bytes/offset.hpp"

namespace streamfile::detail {

/// Long operations call their `Progress` callback each time they have processed this many more
/// bytes.
inline constexpr std::uint64_t progress_step_bytes = 4 * mib;

}  // namespace streamfile::detail
