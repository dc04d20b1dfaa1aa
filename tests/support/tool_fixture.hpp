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

/// The vocabulary of the tools' tests. Each test has one stream file, which does not exist yet.
class ToolTest : public ::testing::Test {
protected:
    /// `ssctl append FILE flags...`
    [[nodiscard]] Command append_command(const Words& flags) const;
    /// `ssdump command FILE flags...`
    [[nodiscard]] Command dump_command(const std::string& command, const Words& flags = {}) const;

    /// Runs `ssctl append`, which must succeed without a word.
    void append(const Words& flags, std::string_view input) const;
    /// What `ssdump cat` prints. It must succeed without a word.
    [[nodiscard]] std::string cat(const Words& flags = {}) const;
    /// The same, in the raw format.
    [[nodiscard]] std::string payloads(Words flags = {}) const;

    /// Commits each record by itself, through the library.
    void store(std::initializer_list<NewRecord> records) const;
    /// Spoils the first place in the file that holds these bytes.
    void damage(std::string_view bytes) const;

    TempDir dir;
    std::string file = dir / "test.ss";
};

/// So many seconds after the start of 2026.
Timestamp at_second(int second);

Command joined(Command command, const Words& more);

/// Runs the command under `sh -c script`, in which `"$@"` stands for it.
Command in_shell(const std::string& script, const Command& command);

/// The lines `prefix1` to `prefixN`, each with its LF.
std::string numbered_lines(std::string_view prefix, std::size_t count);

/// Expects the status, and each of the phrases on standard error.
void expect_ended(const Finished& finished, int status, const Words& phrases = {});

}  // namespace streamfile::testing
