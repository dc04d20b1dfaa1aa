#include "tests/support/tool_fixture.hpp"

#include <array>
#include <random>

namespace streamfile::testing {
namespace {

constexpr std::size_t line_count = 30'000;

/// Lines of any bytes, some longer than a block, that each start with `tag`.
std::string random_lines(char tag) {
    std::mt19937 random{static_cast<unsigned>(tag)};
    std::string lines;
    for (std::size_t line = 1; line <= line_count; ++line) {
        lines += tag + std::to_string(line);
        lines.append(line % 10'000 == 0 ? 300'000 : random() % 200, '.');
        for (int added = 0; added < 16; ++added) {
            if (const auto byte = static_cast<char>(random()); byte != '\n') lines += byte;
        }
        lines += '\n';
    }
    return lines;
}

class ToolSharing : public ToolTest, public ::testing::WithParamInterface<std::string> {};

TEST_P(ToolSharing, AFollowerGetsAllThatTwoAppendersWrite) {
    const std::array<std::string, 2> inputs{random_lines('a'), random_lines('b')};
    store({{"start", "start"}});
    Child follower{dump_command(
        "cat", {"-f", "--format", "raw", "--count", std::to_string(1 + 2 * line_count)})};
    ASSERT_EQ(follower.read_line(), "start");

    const auto appender = [&](const std::string& key) {
        return Child{append_command({"--key", key, "--input", "raw", "--compress", GetParam()})};
    };
    std::array<Child, 2> appenders{appender("a"), appender("b")};
    std::array<std::string_view, 2> rest{inputs[0], inputs[1]};
    for (std::size_t turn = 0; !rest[0].empty() || !rest[1].empty(); turn ^= 1) {
        const std::string_view piece = rest[turn].substr(0, 400'000);
        ASSERT_TRUE(appenders[turn].write(piece));
        rest[turn].remove_prefix(piece.size());
    }
    for (Child& child : appenders) expect_ended(child.wait(), 0);

    std::array<std::string, 2> followed;
    while (const auto line = follower.read_line()) followed.at(line->at(0) - 'a') += *line + '\n';
    expect_ended(follower.wait(), 0);
    EXPECT_TRUE(followed == inputs);
    EXPECT_TRUE(payloads({"--key", "a"}) == inputs[0]);
    EXPECT_TRUE(payloads({"--key", "b"}) == inputs[1]);
    expect_ended(run(dump_command("verify")), 0);
}

INSTANTIATE_TEST_SUITE_P(Compress, ToolSharing, ::testing::Values("none", "zstd"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace streamfile::testing
