#pragma once

#include "tools/cli/command_line.hpp"

#include <streamfile/operations.hpp>

// The arguments that several commands of ssctl take.
namespace streamfile::tools {

/// Parses `beginning`, `end`, a sequence, a time or an age.
Result<Position> parse_position(std::string_view text);
/// Parses a list of sequences such as `3,10-20,50-`, and adds them to `ranges`.
Result<void> add_ranges(std::vector<SequenceRange>& ranges, std::string_view text);
/// Declares the arguments that name a file and one of its subscriptions.
void declare_subscription(CommandLine& line, std::filesystem::path& file, std::string& name);

}  // namespace streamfile::tools
