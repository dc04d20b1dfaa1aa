#include "tests/support/terminal.hpp"
#include "tests/support/tool_fixture.hpp"
#include "tools/dump/report.hpp"

#include <streamfile/maintenance.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>
#include <csignal>
#include <system_error>

namespace streamfile::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;
using tools::Room;
using tools::Sample;

class LiveReport : public ::testing::Test {
protected:
    static KeyInfo key(std::string name, Sequence last, std::uint64_t stored_bytes = 100) {
        return {std::move(name), 1, last, last, stored_bytes, at_second(0)};
    }

    static SubscriptionInfo subscription(std::string name, std::uint64_t settled) {
        return {
            .name = std::move(name), .key = "a", .lag = 30, .settled = settled, .running = true};
    }

    [[nodiscard]] std::string shown(const Room& room = {}) const {
        return fmt::format("{}\n", fmt::join(live_report("top", now, &earlier, room), "\n"));
    }

    /// Gives each table of the `ssdump watch` screen far more rows than fit, with long names.
    void crowd() {
        for (int number = 100; number < 200; ++number) {
            const std::string name = std::string(200, 'n') + std::to_string(number);
            now.overview.file.keys.push_back(key(name, 1));
            now.overview.subscriptions.push_back(subscription(name, 0));
            now.overview.policies.push_back({name, {.max_bytes = 1000}, 900, 900, name});
            now.overview.dead_letters.push_back({name, 2, 1});
        }
        earlier.overview = now.overview;
    }

    Sample earlier;
    Sample now{.overview = {}, .taken = earlier.taken + 2s};
};

TEST_F(LiveReport, AKeysRateIsWhatWasAppendedThoughRetentionFreedAsMuch) {
    earlier.overview.file.keys = {key("a", 100), key("c", 7)};
    now.overview.file.keys = {key("a", 300), key("b", 100), key("c", 7)};
    now.overview.file.keys[0].records = 100;
    EXPECT_THAT(shown(), ContainsRegex("\na +100  #{10} .*\nb +50  #{5}\\.{5} .*\nc +0  \\.{10} "));
}

TEST_F(LiveReport, ASubscriptionThatIsNewOrHasGoneBackHasSettledNothing) {
    now.overview.file.keys = {key("a", 100)};
    earlier.overview.subscriptions = {subscription("back", 50), subscription("gone", 1),
                                      subscription("steady", 65)};
    now.overview.subscriptions = {subscription("back", 0), subscription("new", 70),
                                  subscription("steady", 70)};
    EXPECT_THAT(shown(), ContainsRegex("\nback +a +running +0 .*\nnew +a +running +0 .*\n"
                                       "steady +a +running +2.5  #{10} +30  ###\\.{7} +0\n"));
}

TEST_F(LiveReport, WithNoTimeBetweenSamplesThereIsNoRate) {
    now.overview.file.keys = {key("a", 100)};
    now.taken = earlier.taken;
    EXPECT_THAT(shown(), ContainsRegex("\na +-  \\.{10} "));
}

TEST_F(LiveReport, FitsEverySize) {
    crowd();
    for (const std::size_t width : {1, 20, 80, 700}) {
        for (const std::size_t height : {1, 2, 6, 7, 24, 61}) {
            const auto lines = live_report("top", now, &earlier, {width, height, tools::unlimited});
            EXPECT_LE(lines.size(), height);
            EXPECT_GE(lines.size() + 3, height);
            for (const std::string& line : lines) EXPECT_LE(line.size(), width) << line;
        }
    }
}

TEST_F(LiveReport, ACrowdedScreenShowsWhatMattersMostOfEveryTable) {
    crowd();
    now.overview.file.keys[50].last += 10;
    now.overview.file.keys[51].stored_bytes = 5000;
    now.overview.subscriptions[60].lag = 999;
    now.overview.policies[70].used_bytes = 990;
    now.overview.dead_letters[80].not_redriven = 2;
    EXPECT_THAT(shown({80, 24, tools::unlimited}),
                AllOf(ContainsRegex("n150 +5.0 "), ContainsRegex("n151 [^\n]* 4.9 KiB"),
                      ContainsRegex("n160 [^\n]* 999"), ContainsRegex("n170 [^\n]* 99%"),
                      ContainsRegex("n180 +2 +2\n"), HasSubstr("\nand 98 more")));
}

TEST_F(LiveReport, NamesCannotActOnATerminalAndAreCutBetweenCharacters) {
    now.overview.file.damage = {"in \x1b[2J.ss"};
    now.overview.policies = {{"\x1b[2J", {}}};
    EXPECT_THAT(shown(), AllOf(Not(HasSubstr("\x1b")), HasSubstr("1 fault: in \\x1b[2J.ss")));
    EXPECT_EQ(live_report("\né日本", now, nullptr, {.width = 9}).at(0), "\\né日");
}

class SsdumpWatch : public ToolTest {
protected:
    void SetUp() override { store({{"orders", "one"}}); }
};

TEST_F(SsdumpWatch, PrintsPlainSnapshotsToAPipe) {
    const Finished finished = run(dump_command("watch", {"--interval", "1ms", "--count", "2"}));
    expect_ended(finished, 0);
    const std::string head = "file [^\n]*\nholds   1 record[^\n]*\nspace[^\n]*\n\nKEY[^\n]*\n";
    EXPECT_THAT(finished.out, ::testing::MatchesRegex(head + "orders +- [^\n]*\n\n" + head +
                                                      "orders +0 [^\n]*\n"));
    EXPECT_THAT(finished.out, Not(HasSubstr("\x1b")));
}

TEST_F(SsdumpWatch, FollowsTheFileThroughCompactionUntilItsPipeCloses) {
    Child ssdump{dump_command("watch", {"--interval", "5ms", "--count", "10000"})};
    ASSERT_TRUE(ssdump.read_line());
    Store opened = Store::open(file).value();
    ASSERT_TRUE(compact(opened));
    ASSERT_TRUE(opened.append("afterwards", "two"));
    while (!ssdump.read_line().value().starts_with("afterwards")) continue;
    ssdump.close_output();
    const Finished finished = ssdump.wait();
    EXPECT_EQ(finished.status, 0);
    EXPECT_EQ(finished.err, "");
}

TEST_F(SsdumpWatch, ShowsDamageAndEndsWithStatusThree) {
    std::filesystem::resize_file(file, std::filesystem::file_size(file) - 1);
    const Finished finished = run(dump_command("watch", {"--count", "1"}));
    expect_ended(finished, 3, {"truncated"});
    EXPECT_THAT(finished.out, HasSubstr("\ndamage  "));
}

TEST_F(SsdumpWatch, BadValuesAreWrongUsage) {
    expect_ended(run(dump_command("watch", {"--interval", "0s"})), 2, {"from 1ms to 1d"});
    expect_ended(run(dump_command("watch", {"--interval", "2"})), 2, {"250ms"});
    expect_ended(run(dump_command("watch", {"--count", "0"})), 2, {"1 or more"});
}

class SsdumpWatchOnATerminal : public SsdumpWatch {
protected:
    /// Returns a command that runs `script` on the terminal. In the script, `"$@"` runs `ssdump
    /// watch` with so long an interval that only a key press or a signal redraws the screen.
    [[nodiscard]] Command watching(std::string_view script) const {
        return terminal.session(script, dump_command("watch", {"--interval", "1h"}));
    }

    void expect_borrowed() {
        EXPECT_THAT(terminal.read_through("orders"), HasSubstr("\x1b[?1049h\x1b[?25l"));
        EXPECT_FALSE(terminal.echoes_and_edits_lines());
    }

    /// Waits until the shell prints `word`, and expects the terminal to be restored by then.
    /// Returns all that was printed.
    std::string expect_restored_at(std::string_view word) {
        const std::string printed = terminal.read_through(word);
        EXPECT_THAT(printed, HasSubstr("\x1b[?25h\x1b[?1049l"));
        EXPECT_TRUE(terminal.echoes_and_edits_lines());
        return printed;
    }

    Terminal terminal;
};

TEST_F(SsdumpWatchOnATerminal, EveryWayOutRestoresItAndLeavesTheLastPicture) {
    const std::vector<std::function<void()>> ways{[&] { terminal.type('q'); },
                                                  [&] { terminal.type('\x03'); },
                                                  [&] { terminal.signal_foreground(SIGTERM); }};
    for (const auto& quit : ways) {
        Child shell{watching(R"("$@"; echo "status $? ends")")};
        expect_borrowed();
        quit();
        EXPECT_THAT(expect_restored_at(" ends"), ContainsRegex("1049lfile .*\norders .*status 0"));
        expect_ended(shell.wait(), 0);
    }
}

TEST_F(SsdumpWatchOnATerminal, FollowsItsSizeAndGivesItBackWhileStopped) {
    terminal.resize(200, 24);
    Child shell{watching(R"("$@"; echo paused; read -r line; fg)")};
    expect_borrowed();
    terminal.read_through("Z");

    terminal.resize(40, 24);
    EXPECT_THAT(terminal.read_through("orders"), AllOf(HasSubstr("KEY"), Not(HasSubstr("LATEST"))));

    terminal.type('\x1a');
    expect_restored_at("paused");
    terminal.type('\n');
    expect_borrowed();
    terminal.type('q');
    expect_ended(shell.wait(), 0);
}

}  // namespace
}  // namespace streamfile::testing
