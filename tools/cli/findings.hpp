#pragma once

#include "tools/cli/exit_status.hpp"
#include "tools/cli/output.hpp"

#include <cstdint>
#include <string>
#include <vector>

namespace streamfile::tools {

/// Tells of damage and of a torn tail on standard error, after all that `output` holds. Gives the
/// status that they call for.
ExitStatus report_findings(const std::vector<std::string>& damage, std::uint64_t torn_tail_bytes,
                           Output& output);

}  // namespace streamfile::tools
