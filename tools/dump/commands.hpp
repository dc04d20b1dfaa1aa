#pragma once

#include "tools/cli/diagnostics.hpp"
#include "tools/cli/program.hpp"

#include <streamfile/store.hpp>

// The commands of ssdump, each defined in the source file that is named after it.
namespace streamfile::tools {

/// Every command of ssdump opens its store with this, so that none can write.
inline Result<Store> open_read_only(const std::filesystem::path& file) {
    return Store::open(file, {.read_only = true, .log = note_event});
}

Result<ExitStatus> run_cat(CommandLine& line, Output& output);
Result<ExitStatus> run_info(CommandLine& line, Output& output);
Result<ExitStatus> run_watch(CommandLine& line, Output& output);
Result<ExitStatus> run_state(CommandLine& line, Output& output);
Result<ExitStatus> run_list_waiting(CommandLine& line, Output& output);
Result<ExitStatus> run_trace(CommandLine& line, Output& output);
Result<ExitStatus> run_verify(CommandLine& line, Output& output);
Result<ExitStatus> run_frames(CommandLine& line, Output& output);

}  // namespace streamfile::tools
