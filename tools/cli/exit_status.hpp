#pragma once

#include <cstdint>

namespace streamfile::tools {

enum class ExitStatus : std::uint8_t {
    fine = 0,
    failed = 1,
    wrong_usage = 2,
    /// The command finished its work, but found damage in the file.
    damage = 3,
};

}  // namespace streamfile::tools
