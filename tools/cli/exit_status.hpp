#pragma once

#include <cstdint>

namespace streamfile::tools {

enum class ExitStatus : std::uint8_t {
    fine = 0,
    failed = 1,
    wrong_usage = 2,
    /// The work was finished, but met damage.
    damage = 3,
};

}  // namespace streamfile::tools
