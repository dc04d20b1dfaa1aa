#include "tests/support/tool_fixture.hpp"

namespace streamfile::testing {
namespace {

std::string output_of_quiet(const Command& command, std::string_view input = {}) {
    Finished finished = run(command, input);
    EXPECT_EQ(finished.status, 0);
    EXPECT_EQ(finished.err, "");
    return std::move(finished.out);
}

}  // namespace

Command ToolTest::append_command(const Words& flags) const {
    return joined({built("tools/ssctl"), "append", file}, flags);
}

Command ToolTest::dump_command(const std::string& command, const Words& flags) const {
    return joined({built("tools/ssdump"), command, file}, flags);
}

void ToolTest::append(const Words& flags, std::string_view input) const {
    EXPECT_EQ(output_of_quiet(append_command(flags), input), "");
}

std::string ToolTest::cat(const Words& flags) const {
    return output_of_quiet(dump_command("cat", flags));
}

std::string ToolTest::payloads(Words flags) const {
    return cat(joined(std::move(flags), {"--format", "raw"}));
}

void ToolTest::store(std::initializer_list<NewRecord> records) const {
    Store opened = Store::open(file).value();
    for (const NewRecord& record : records) ASSERT_TRUE(opened.append(record));
    ASSERT_TRUE(opened.close());
}

void ToolTest::damage(std::string_view bytes) const {
    std::string contents = read_file(file);
    contents.at(contents.find(bytes)) ^= 1;
    write_file(file, contents);
}

Timestamp at_second(int second) {
    using namespace std::chrono;
    return sys_days{2026y / January / 1} + seconds{second};
}

Command joined(Command command, const Words& more) {
    command.insert(command.end(), more.begin(), more.end());
    return command;
}

Command in_shell(const std::string& script, const Command& command) {
    return joined({"sh", "-c", script, "sh"}, command);
}

std::string numbered_lines(std::string_view prefix, std::size_t count) {
    std::string lines;
    for (std::size_t number = 1; number <= count; ++number) {
        lines.append(prefix).append(std::to_string(number)).push_back('\n');
    }
    return lines;
}

void expect_ended(const Finished& finished, int status, const Words& phrases) {
    EXPECT_EQ(finished.status, status) << finished.err;
    for (const std::string& phrase : phrases) {
        EXPECT_THAT(finished.err, ::testing::HasSubstr(phrase));
    }
}

}  // namespace streamfile::testing
