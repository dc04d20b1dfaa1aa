#pragma once

#include "tests/support/process.hpp"
#include "tests/support/temp_dir.hpp"

#include <streamfile/store.hpp>

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <initializer_list>
#include <string>
#include <vector>

namespace streamfile::testing {

using Words = std::vector<std::string>;

/// The fixture of the tools' tests. Each test has one stream file, which does not exist yet.
class ToolTest : public ::testing::Test {
protected:
    /// `ssctl append FILE flags...`
    [[nodiscard]] Command append_command(const Words& flags) const;
    /// `ssdump command FILE flags...`
    [[nodiscard]] Command dump_command(const std::string& command, const Words& flags = {}) const;

    /// Runs `ssctl append`, and expects it to succeed and print nothing.
    void append(const Words& flags, std::string_view input) const;
    /// Returns what `ssdump cat` prints. Expects it to succeed with nothing on standard error.
    [[nodiscard]] std::string cat(const Words& flags = {}) const;
    /// Returns what `ssdump cat --format raw` prints, which is only the payloads.
    [[nodiscard]] std::string payloads(Words flags = {}) const;

    /// Commits each record by itself, through the library.
    void store(std::initializer_list<NewRecord> records) const;
    /// Flips a bit at the first place in the file that holds these bytes.
    void damage(std::string_view bytes) const;

    TempDir dir;
    std::string file = dir / "test.ss";
};

/// Returns the time that is `second` seconds after the start of 2026.
Timestamp at_second(int second);

Command joined(Command command, const Words& more);

/// Returns a command that runs `sh -c script`. In the script, `"$@"` runs `command`.
Command in_shell(const std::string& script, const Command& command);

/// Returns `count` lines, each of which is the prefix and a number from 1, and ends in LF.
std::string numbered_lines(std::string_view prefix, std::size_t count);

/// Expects this exit status, and each of the phrases on standard error.
void expect_ended(const Finished& finished, int status, const Words& phrases = {});

}  // namespace streamfile::testing
