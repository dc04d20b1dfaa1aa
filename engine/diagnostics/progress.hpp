#pragma once

#include "format/bytes/offset.hpp"

namespace streamfile::detail {

/// Long work tells its `Progress` once for so many bytes.
inline constexpr std::uint64_t progress_step_bytes = 4 * mib;

}  // namespace streamfile::detail
