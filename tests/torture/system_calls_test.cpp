// Uses strace to show that the real `Disk` makes the system calls that durability needs, in the
// right order. The crash simulation cannot show that, because it runs on a fake disk.

#include "tests/support/tool_fixture.hpp"

#include <sstream>

namespace streamfile::testing {
namespace {

class SystemCalls : public ToolTest {};

TEST_F(SystemCalls, SyncANewFileItsNameAndARecordBeforeThatIsAcknowledged) {
    const std::string calls = dir / "calls";
    const Command strace{
        "strace", "-f", "-y", "-s", "200", "-o", calls, "-E", "ASAN_OPTIONS=detect_leaks=0"};
    EXPECT_EQ(run(joined(strace, append_command({"--key", "k", "--ack"})), "payload\n").out,
              "k 1\n");

    const std::string folder = std::filesystem::canonical(dir.path());
    std::istringstream lines{read_file(calls)};
    for (const auto& [call, argument] :
         std::vector<std::pair<std::string, std::string>>{{"fdatasync(", "/.streamfile-"},
                                                          {"renameat2(", "test.ss"},
                                                          {"fsync(", folder + ">"},
                                                          {"pwrite64(", "payload"},
                                                          {"fdatasync(", "test.ss>"},
                                                          {"write(1", "k 1"}}) {
        std::string line;
        while (std::getline(lines, line) &&
               (line.find(call) == line.npos || line.find(argument) == line.npos)) {
        }
        ASSERT_TRUE(lines.good()) << call << " " << argument << " is missing, or out of turn";
    }
}

}  // namespace
}  // namespace streamfile::testing
