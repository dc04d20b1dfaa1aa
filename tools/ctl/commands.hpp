#pragma once

#include "tools/cli/diagnostics.hpp"
#include "tools/cli/program.hpp"

#include <streamfile/inspect.hpp>

#include <algorithm>

// The commands of ssctl.
namespace streamfile::tools {

/// Opens a file that must already exist. Every command but `append` opens its store this way.
inline Result<Store> open_existing(const std::filesystem::path& file, bool read_only = false) {
    return Store::open(file, {.read_only = read_only, .must_exist = true, .log = note_event});
}

/// Prints a note if the file has no such key. That is not an error, but may be a typing mistake.
inline void mention_if_absent(const FileInfo& file, const std::string& key) {
    if (std::ranges::binary_search(file.keys, key, {}, &KeyInfo::key)) return;
    note("the file has no key " + key + " yet: 'ssdump info' lists its keys");
}

Result<ExitStatus> run_append(CommandLine& line, Output& output);
Result<ExitStatus> run_consume(CommandLine& line, Output& output);
Result<ExitStatus> run_redrive(CommandLine& line, Output& output);
Result<ExitStatus> run_seek(CommandLine& line, Output& output);
Result<ExitStatus> run_unsubscribe(CommandLine& line, Output& output);
Result<ExitStatus> run_retain(CommandLine& line, Output& output);
Result<ExitStatus> run_compact(CommandLine& line, Output& output);
Result<ExitStatus> run_upgrade(CommandLine& line, Output& output);
Result<ExitStatus> run_backup(CommandLine& line, Output& output);
Result<ExitStatus> run_repair(CommandLine& line, Output& output);
Result<ExitStatus> run_convert(CommandLine& line, Output& output);

}  // namespace streamfile::tools
