#pragma once

#include "format/errors/try.hpp"
#include "tools/cli/diagnostics.hpp"
#include "tools/cli/program.hpp"

#include <streamfile/inspect.hpp>
#include <streamfile/operations.hpp>

// The commands of ssctl.
namespace streamfile::tools {

/// Opens a file that must already exist. Every command but `append` opens its store this way.
inline Result<Store> open_existing(const std::filesystem::path& file, bool read_only = false) {
    return Store::open(file, {.read_only = read_only, .must_exist = true, .log = note_event});
}

/// Prints a note if no key matches `pattern`. That is not an error, but may be a typing mistake.
inline Result<void> mention_if_absent(const Store& store, const std::string& pattern) {
    if (SF_TRY(SF_TRY(store.keys(pattern)).next())) return {};
    note("the file has no key " + pattern + " yet: 'ssdump info' lists its keys");
    return {};
}

/// Prints the line that says what a new file holds.
Result<void> describe_copy(const std::filesystem::path& copy, Output& output);

Result<ExitStatus> run_append(CommandLine& line, Output& output);
Result<ExitStatus> run_consume(CommandLine& line, Output& output);
Result<ExitStatus> run_redrive(CommandLine& line, Output& output);
Result<ExitStatus> run_pause(CommandLine& line, Output& output);
Result<ExitStatus> run_resume(CommandLine& line, Output& output);
Result<ExitStatus> run_change_waiting(CommandLine& line, Output& output);
Result<ExitStatus> run_seek(CommandLine& line, Output& output);
Result<ExitStatus> run_unsubscribe(CommandLine& line, Output& output);
Result<ExitStatus> run_set_state(CommandLine& line, Output& output);
Result<ExitStatus> run_purge(CommandLine& line, Output& output);
Result<ExitStatus> run_retain(CommandLine& line, Output& output);
Result<ExitStatus> run_compact(CommandLine& line, Output& output);
Result<ExitStatus> run_upgrade(CommandLine& line, Output& output);
Result<ExitStatus> run_backup(CommandLine& line, Output& output);
Result<ExitStatus> run_replicate(CommandLine& line, Output& output);
Result<ExitStatus> run_restore(CommandLine& line, Output& output);
Result<ExitStatus> run_repair(CommandLine& line, Output& output);
Result<ExitStatus> run_convert(CommandLine& line, Output& output);

}  // namespace streamfile::tools
