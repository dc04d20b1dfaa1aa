#include "tests/support/replica_fixture.hpp"
#include "tests/support/tool_fixture.hpp"

#include <csignal>

namespace streamfile::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;
using ::testing::StartsWith;

/// Each test runs with a folder, and with the same folder through rclone.
class SsctlReplica : public ToolTest, public ::testing::WithParamInterface<std::string> {
protected:
    static Command ssctl(const Words& words) {
        return joined({"env", "RCLONE_CONFIG=/dev/null", built("tools/ssctl")}, words);
    }
    static std::string said(const Words& words) {
        const Finished finished = run(ssctl(words));
        expect_ended(finished, 0);
        return finished.out;
    }
    std::string ship(const Words& flags = {}) {
        return said(joined({"replicate", file, "--to", place, "--once"}, flags));
    }
    /// Restores in place of the file.
    std::string go_back(const Words& flags = {}) {
        fs::remove(file);
        return said(joined({"restore", place, file}, flags));
    }

    std::string folder = dir / "it's a $replica";
    std::string place = GetParam() + folder;
};
INSTANTIATE_TEST_SUITE_P(To, SsctlReplica, ::testing::Values("", "rclone::local:"),
                         [](const auto& info) { return info.index == 0 ? "folder" : "rclone"; });

TEST_P(SsctlReplica, RestoresPositionsWaitingMessagesAndIds) {
    const auto consume = [&] {
        return said({"consume", file, "--key", "k", "--name", "s", "--until-idle", "--", "sh", "-c",
                     "cat; echo \" $SS_ID\""});
    };
    append({"--key", "k"}, "done\n");
    EXPECT_THAT(consume(), StartsWith("done "));
    append({"--key", "later", "--delay", "1h"}, "delayed\n");
    Child waiter{ssctl({"consume", file, "--key", "later", "--name", "w", "--", "cat"})};
    eventually([&] { return run(dump_command("waiting")).out.find("later") != std::string::npos; });
    waiter.signal(SIGTERM);
    waiter.wait();
    append({"--key", "k"}, "open\n");
    EXPECT_THAT(ship(), MatchesRegex("restorable: 2.*Z, behind: 0.0s and 0 B, shipped: .*B\n"));
    const std::string waiting = run(dump_command("waiting", {"--json"})).out;
    const std::string handled = consume();

    EXPECT_THAT(go_back(), MatchesRegex("wrote .*: 2 keys, .*\nas of 2.*Z\n"));
    EXPECT_EQ(consume(), handled);
    EXPECT_THAT(handled, MatchesRegex("open .+\n"));
    EXPECT_EQ(run(dump_command("waiting", {"--json"})).out.substr(0, 60), waiting.substr(0, 60));
    EXPECT_FALSE(fs::exists(file + ".streamfile-pieces"));
}

TEST_P(SsctlReplica, RestoresTheTimesThatItLists) {
    append({"--key", "k"}, "a\n");
    ship();
    append({"--key", "k"}, "b\n");
    ship();
    std::istringstream listed{said({"restore", place, "--list"})};
    const Words words{std::istream_iterator<std::string>{listed}, {}};
    ASSERT_THAT(words, ::testing::SizeIs(6));
    go_back({"--at", words[4]});
    EXPECT_EQ(payloads(), "a\n");
    go_back({"--at", words[5]});
    EXPECT_EQ(payloads(), "a\nb\n");
    expect_ended(run(ssctl({"restore", place, dir / "new.ss", "--at", "1h"})), 1,
                 {"its earliest moment is " + words[4]});
}

TEST_P(SsctlReplica, ShipsTheLastCommitsWhenItIsStopped) {
    append({"--key", "k"}, "a\n");
    Child replicator{ssctl({"replicate", file, "--to", place, "--interval", "1h"})};
    EXPECT_THAT(replicator.read_line().value(), StartsWith("restorable: 2"));
    append({"--key", "k"}, "b\n");
    replicator.signal(SIGTERM);
    expect_ended(replicator.wait(), 0);
    go_back();
    EXPECT_EQ(payloads(), "a\nb\n");
}

TEST_P(SsctlReplica, NamesAMissingPieceAndPrunesItsGeneration) {
    for (const char* line : {"a\n", "b\n", "c\n"}) {
        append({"--key", "k"}, line);
        ship();
    }
    const fs::path missing = pieces_in(folder).at(1);
    fs::remove(missing);
    expect_ended(run(ssctl({"restore", place, dir / "new.ss"})), 1,
                 {missing.native() + " is missing", "can still be restored is 2"});
    expect_ended(run(ssctl({"restore", place, "--list"})), 3, {missing.native()});

    said({"compact", file});
    ship({"--keep", "0s"});
    EXPECT_FALSE(exists(missing.parent_path()));
    go_back();
    EXPECT_EQ(payloads(), "a\nb\nc\n");
}

TEST_P(SsctlReplica, IsNoMoreOpenThanTheFile) {
    append({"--key", "k"}, "a\n");
    fs::permissions(file, fs::perms::owner_read);
    expect_ended(
        run(in_shell(R"(umask 0; "$@")", ssctl({"replicate", file, "--to", place, "--once"}))), 0);
    fs::remove(file);
    expect_ended(run(in_shell(R"(umask 0; "$@")", ssctl({"restore", place, file}))), 0);
    for (const auto& entry : fs::recursive_directory_iterator{dir.path()}) {
        if (entry.path().extension() == ".lock") continue;
        EXPECT_EQ(entry.status().permissions() & ~fs::perms::owner_all, fs::perms::none) << entry;
    }
}

TEST_P(SsctlReplica, SaysWhatIsWrong) {
    expect_ended(run(ssctl({"restore", GetParam() + dir.path().native(), "--list"})), 1,
                 {"no replica or backup at"});
    expect_ended(run(ssctl({"replicate", file, "--to", place})), 1, {"No such file"});
    append({"--key", "k"}, "a\n");
    const Command to_nowhere = ssctl({"replicate", file, "--to", "rclone:nowhere:path"});
    expect_ended(run(to_nowhere), 1, {"rclone:nowhere:path", "didn't find section in config file"});
    expect_ended(run({"env", "PATH=/none", built("tools/ssctl"), "replicate", file, "--to",
                      "rclone:nowhere:path"}),
                 1, {"install the package rclone"});
    expect_ended(run(ssctl({"replicate", file, "--to", "rclone:path"})), 1, {"rclone:REMOTE:PATH"});
    for (const Words& words : {Words{"replicate", file},
                               {"replicate", file, "--to", ""},
                               {"replicate", file, "--to", place, "--interval", "0s"},
                               {"restore", place},
                               {"restore", place, "new.ss", "--list"},
                               {"restore", place, "new.ss", "--at", "noon"}}) {
        expect_ended(run(ssctl(words)), 2);
    }
    EXPECT_FALSE(fs::exists(folder));
}

}  // namespace
}  // namespace streamfile::testing
