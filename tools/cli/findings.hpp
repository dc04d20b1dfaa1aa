#pragma once

#include "tools/cli/exit_status.hpp"
#include "tools/cli/output.hpp"

#include <cstdint>
#include <string>
#include <vector>

namespace streamfile::tools {

/// Flushes `output`, and then reports damage and a torn tail on standard error. Returns
/// `ExitStatus::damage` if there is damage, and otherwise `ExitStatus::fine`.
ExitStatus report_findings(const std::vector<std::string>& damage, std::uint64_t torn_tail_bytes,
                           Output& output);

}  // namespace streamfile::tools
