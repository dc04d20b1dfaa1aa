#include "format/file/file_header.hpp"
#include "tests/support/tool_fixture.hpp"

namespace streamfile::testing {
namespace {

using ::testing::HasSubstr;

class EveryTool : public ToolTest {
protected:
    [[nodiscard]] std::vector<Command> dump_commands() const {
        return {dump_command("cat"), dump_command("info"), dump_command("verify"),
                dump_command("frames")};
    }

    void expect_all_refuse(const std::string& cause) const {
        std::vector<Command> commands = dump_commands();
        commands.push_back(append_command({"--key", "k"}));
        for (const Command& command : commands) {
            SCOPED_TRACE(command[1]);
            const Finished finished = run(command, "a record\n");
            expect_ended(finished, 1, {file, cause});
            EXPECT_EQ(finished.out, "");
        }
    }

    void expect_refused_and_unchanged(const std::string& contents, const std::string& cause) const {
        write_file(file, contents);
        expect_all_refuse(cause);
        EXPECT_TRUE(read_file(file) == contents);
        EXPECT_EQ(std::distance(std::filesystem::directory_iterator{dir.path()}, {}), 1);
    }
};

TEST_F(EveryTool, RefusesAnEmptyFile) {
    expect_refused_and_unchanged("", "is empty");
}

TEST_F(EveryTool, RefusesAForeignFile) {
    expect_refused_and_unchanged(numbered_lines("a line of a log ", 2000), "not a stream file");
}

TEST_F(EveryTool, RefusesANewerFormat) {
    expect_refused_and_unchanged(detail::encode_preamble({.format = detail::Format{3}}),
                                 "newer format");
}

TEST_F(EveryTool, RefusesADirectory) {
    std::filesystem::create_directory(file);
    expect_all_refuse("directory");
}

TEST_F(EveryTool, RefusesAPathIntoNoDirectory) {
    file = dir / "missing" / "test.ss";
    expect_all_refuse("No such file");
}

TEST_F(EveryTool, SsdumpCreatesNothing) {
    for (const Command& command : dump_commands()) expect_ended(run(command), 1, {"No such file"});
    EXPECT_TRUE(std::filesystem::is_empty(dir.path()));
}

TEST_F(EveryTool, EscapesWhatItRepeatsInAMessage) {
    file = dir / "\x1b[2J\n";
    expect_ended(run(dump_command("cat")), 1, {R"(/\x1b[2J\n)"});
}

TEST_F(EveryTool, FailsWhenItsOutputCannotBeWritten) {
    append({"--key", "k"}, "one\n");
    std::vector<Command> commands = dump_commands();
    commands.push_back(dump_command("cat", {"--follow"}));
    commands.push_back(append_command({"--key", "k", "--ack"}));
    for (const Command& command : commands) {
        SCOPED_TRACE(command[1]);
        expect_ended(run(in_shell(R"(exec "$@" >/dev/full)", command), "two\n"), 1,
                     {"cannot write to standard output: No space left"});
    }
}

TEST_F(EveryTool, HasHelpWithAnExample) {
    const std::vector<Words> commands{{"tools/ssdump"},           {"tools/ssdump", "cat"},
                                      {"tools/ssdump", "info"},   {"tools/ssdump", "verify"},
                                      {"tools/ssdump", "frames"}, {"tools/ssctl"},
                                      {"tools/ssctl", "append"},  {"bench/ssbench"}};
    for (Command command : commands) {
        command[0] = built(command[0]);
        command.emplace_back("--help");
        const Finished finished = run(command);
        expect_ended(finished, 0);
        EXPECT_THAT(finished.out, ::testing::AllOf(HasSubstr("Usage: ss"), HasSubstr("Example")));
    }
}

TEST_F(EveryTool, TellsItsVersion) {
    EXPECT_THAT(run({built("tools/ssctl"), "--version"}).out,
                ::testing::MatchesRegex("ssctl [0-9]+\\.[0-9]+\\.[0-9]+\n"));
}

TEST_F(EveryTool, AnswersWrongUsageWithStatusTwo) {
    expect_ended(run({built("tools/ssdump")}), 2, {"FILE is required", "ssdump --help"});
    expect_ended(run(dump_command("verify", {"--json"})), 2, {"--json", "ssdump verify --help"});
    expect_ended(run({built("tools/ssctl")}), 2, {"a command is required"});
    expect_ended(run({built("tools/ssctl"), "apend", file}), 2, {"\"apend\" is not a command"});
}

}  // namespace
}  // namespace streamfile::testing
