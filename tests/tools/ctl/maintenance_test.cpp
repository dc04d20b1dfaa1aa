#include "tests/support/runtime_fixture.hpp"
#include "tests/support/terminal.hpp"
#include "tests/support/tool_fixture.hpp"

#include <streamfile/maintenance.hpp>
#include <streamfile/operations.hpp>

#include <fmt/format.h>
#include <csignal>
#include <thread>

namespace streamfile::testing {
namespace {

using namespace std::chrono_literals;
using runtime::must;
using ::testing::HasSubstr;
using ::testing::StartsWith;

class SsctlMaintenance : public ToolTest {
protected:
    /// `ssctl command FILE flags...`
    [[nodiscard]] Command ssctl(const std::string& command, const Words& flags = {}) const {
        return joined({built("tools/ssctl"), command, file}, flags);
    }

    /// Runs a command of ssctl, expects it to succeed, and returns what it prints.
    std::string said(const std::string& command, const Words& flags = {}) const {
        const Finished finished = run(ssctl(command, flags));
        expect_ended(finished, 0);
        return finished.out;
    }

    /// Runs subscription `s` on key `k` until it is idle. Messages for which `program` fails go to
    /// the key `dead`.
    std::string consume(const std::string& program = "cat") const {
        return said("consume", {"--key", "k", "--name", "s", "--max-attempts", "1", "--dead-letter",
                                "dead", "--until-idle", "--", program});
    }

    std::string copy = dir / "copy.ss";
};

TEST_F(SsctlMaintenance, EveryCommandHasAnExampleAndCreatesNoFile) {
    for (const auto& [command, flags] :
         std::map<std::string, Words>{{"redrive", {"--key", "dead"}},
                                      {"seek", {"--name", "s", "--to", "end"}},
                                      {"unsubscribe", {"--name", "s"}},
                                      {"retain", {"--consumed"}},
                                      {"compact", {}},
                                      {"upgrade", {}},
                                      {"purge", {"--key", "*"}},
                                      {"state", {"--erase", "x"}},
                                      {"backup", {copy}},
                                      {"restore", {copy}},
                                      {"repair", {copy}}}) {
        EXPECT_THAT(said(command, {"--help"}), HasSubstr("Example:\n  ssctl " + command));
        expect_ended(run(ssctl(command, flags)), 1, {file, "No such file"});
    }
    EXPECT_TRUE(std::filesystem::is_empty(dir.path()));
}

TEST_F(SsctlMaintenance, WrongUsageNamesTheCause) {
    const auto expect_refused = [&](const std::string& command, const Words& flags,
                                    const std::string& cause) {
        expect_ended(run(ssctl(command, flags)), 2, {cause});
    };
    expect_refused("redrive", {}, "--key is required");
    expect_refused("redrive", {"--key", "dead", "--to", "dead"}, "must differ");
    for (const std::string list : {"0", "3-2", "1,,2", "x", "1-2-3", "99999999999999999999"}) {
        expect_refused("redrive", {"--key", "dead", "--sequence", list}, "is not a sequence");
    }
    expect_refused("seek", {"--name", "s"}, "--to is required");
    expect_refused("seek", {"--name", "s", "--to", "start"}, "beginning, end, a sequence");
    expect_refused("unsubscribe", {"--name", "a b"}, "a b");
    expect_refused("retain", {"--max-bytes", "0"}, "more than 0");
    expect_refused("retain", {"--max-age", "7"}, "not a duration");
    expect_refused("retain", {"--discard-unread"}, "needs --max-bytes or --max-age");
    expect_refused("retain", {"--clear", "--consumed"}, "only one");
    expect_refused("backup", {}, "NEW is required");
}

TEST_F(SsctlMaintenance, RedriveSaysWhatItSends) {
    append({"--key", "k"}, "a\nb\nc\nd\n");
    consume("false");
    EXPECT_EQ(said("redrive", {"--key", "dead", "--dry-run"}),
              "would send 4 dead letters to k, for s\n");
    EXPECT_EQ(said("redrive", {"--key", "dead", "--sequence", "1,4-"}),
              "sent 2 dead letters to k, for s\n");
    EXPECT_EQ(consume(), "ad");

    EXPECT_EQ(said("unsubscribe", {"--name", "s"}), "removed s, which was 0 records behind on k\n");
    expect_ended(run(ssctl("redrive", {"--key", "dead"})), 1, {"2 dead letters cannot go back"});
    EXPECT_EQ(said("redrive", {"--key", "dead", "--to", "other"}),
              "sent 2 dead letters to other, for all who read it\n"
              "passed over 2 records: redriven before\n");
    EXPECT_EQ(payloads({"--key", "other"}), "b\nc\n");
}

TEST_F(SsctlMaintenance, RedriveSendsLettersAgainAfterOneToTheWrongKey) {
    append({"--key", "k"}, "a\nb\n");
    consume("false");
    said("redrive", {"--key", "dead", "--to", "typo"});
    EXPECT_EQ(said("redrive", {"--key", "dead", "--again", "--sequence", "2", "--to", "right"}),
              "sent 1 dead letter to right, for all who read it\n");
    EXPECT_EQ(payloads({"--key", "right"}), "b\n");
    EXPECT_EQ(said("redrive", {"--key", "dead", "--again"}), "sent 2 dead letters to k, for s\n");
    EXPECT_EQ(consume(), "ab");
    EXPECT_THAT(said("redrive", {"--key", "dead"}), StartsWith("sent 0 dead letters\n"));
}

TEST_F(SsctlMaintenance, SeekSaysThatATimeIsStillToCome) {
    append({"--key", "k"}, "a\n");
    consume();
    expect_ended(run(ssctl("seek", {"--name", "s", "--to", "2200-01-02"})), 0, {"still to come"});
    append({"--key", "k"}, "b\n");
    EXPECT_EQ(consume(), "");
}

TEST_F(SsctlMaintenance, SeekTakesEachKindOfPlace) {
    store({{.key = "k", .payload = "a", .timestamp = at_second(1)},
           {.key = "k", .payload = "b", .timestamp = at_second(2)},
           {.key = "k", .payload = "c", .timestamp = at_second(3)}});
    consume();
    EXPECT_EQ(said("seek", {"--name", "s", "--to", "1"}), "moved s from sequence 4 to 1 of k\n");
    for (const auto& [place, rest] : std::vector<std::pair<std::string, std::string>>{
             {"end", ""}, {"beginning", "abc"}, {"3", "c"}, {"2026-01-01 00:00:02", "bc"}}) {
        said("seek", {"--name", "s", "--to", place});
        EXPECT_EQ(consume(), rest) << place;
    }
}

TEST_F(SsctlMaintenance, UnsubscribeRefusesWhileAnotherProcessRunsTheSubscription) {
    append({"--key", "k"}, "a\n");
    Child consumer{ssctl("consume", {"--key", "k", "--name", "s", "--", "echo", "running"})};
    ASSERT_EQ(consumer.read_line(), "running");
    expect_ended(run(ssctl("unsubscribe", {"--name", "s"})), 1, {"is running"});
    consumer.signal(SIGKILL);
    consumer.wait();
    EXPECT_THAT(said("unsubscribe", {"--name", "s"}), StartsWith("removed s"));
}

TEST_F(SsctlMaintenance, RetainShowsReplacesAndClearsPolicies) {
    append({"--key", "k"}, "a\n");
    consume("false");
    const std::string bytes = read_file(file);
    EXPECT_EQ(said("retain"),
              "file: keeps everything\nkey dead: keeps everything (dead letters)\n");
    EXPECT_TRUE(read_file(file) == bytes);

    EXPECT_THAT(said("retain", {"--max-bytes", "1536M", "--max-age", "48h", "--discard-unread"}),
                StartsWith("file: --max-bytes 1536MiB --max-age 2d --discard-unread\n"));
    EXPECT_THAT(said("retain", {"--key", "k", "--keep-all"}), HasSubstr("key k: keeps everything"));
    EXPECT_THAT(said("retain", {"--consumed"}),
                ::testing::AllOf(StartsWith("file: --consumed\n"),
                                 HasSubstr("replaced: --max-bytes 1536MiB")));
    said("retain", {"--apply"});
    EXPECT_EQ(payloads({"--key", "k"}), "a\n");
    EXPECT_THAT(said("retain", {"--key", "k", "--clear"}), HasSubstr("key k: follows the file"));
    EXPECT_EQ(must(info(must(Store::open(file)))).keys.at(1).records, 0);
    EXPECT_THAT(said("retain", {"--clear"}), StartsWith("file: keeps everything\n"));
}

TEST_F(SsctlMaintenance, RetainSaysWhatItWouldFreeAndWhatItHasFreed) {
    append({"--key", "k"}, "a\nb\nc\n");
    append({"--key", "other"}, "d\n");
    said("retain", {"--key", "other", "--keep-all"});
    const std::string bytes = read_file(file);
    EXPECT_THAT(said("retain", {"--max-bytes", "10", "--dry-run"}),
                ::testing::AllOf(StartsWith("file: --max-bytes 10B\n"),
                                 HasSubstr("would free: 3 of 4 records, ")));
    EXPECT_THAT(said("retain", {"--max-bytes", "10GiB", "--dry-run"}),
                HasSubstr("would free: 0 of 4 records, "));
    EXPECT_TRUE(read_file(file) == bytes);

    EXPECT_THAT(said("retain", {"--max-bytes", "10"}), HasSubstr("freed: 3 of 4 records, "));
    EXPECT_THAT(said("retain", {"--key", "other", "--clear", "--dry-run"}),
                HasSubstr("follows the file\nwould free: 1 of 1 record, "));
    EXPECT_EQ(payloads(), "d\n");
}

TEST_F(SsctlMaintenance, RetainAsksOnATerminalBeforeItFreesMostOfAFile) {
    Terminal terminal;
    const auto status_of = [&](const Words& flags, std::string_view answer) {
        Child shell{terminal.session(R"("$@")", ssctl("retain", flags))};
        if (!answer.empty()) {
            EXPECT_THAT(terminal.read_through("[y/N]"), HasSubstr("10B frees 2 of 2 records"));
        }
        for (const char key : answer) terminal.type(key);
        return shell.wait().status;
    };
    append({"--key", "k"}, "a\nb\n");
    for (const std::string_view refusal : {"\n", "no\n", "\x04"}) {
        EXPECT_EQ(status_of({"--max-bytes", "10"}, refusal), 1);
    }
    EXPECT_EQ(said("retain"), "file: keeps everything\n");
    EXPECT_EQ(status_of({"--max-bytes", "10GiB"}, ""), 0);
    EXPECT_EQ(payloads(), "a\nb\n");

    EXPECT_EQ(status_of({"--max-bytes", "10"}, "Y\n"), 0);
    said("retain", {"--clear"});
    append({"--key", "k"}, "c\n");
    EXPECT_EQ(payloads(), "c\n");
    EXPECT_EQ(status_of({"--max-bytes", "10", "--yes"}, ""), 0);
    EXPECT_EQ(payloads(), "");
}

TEST_F(SsctlMaintenance, AppendStopsAtALineThatTheLimitCannotHoldAndKeepsThoseBefore) {
    append({"--key", "k"}, "a\n");
    said("retain", {"--max-bytes", "8K"});
    const Finished finished =
        run(append_command({"--key", "k", "--ack"}), "b\nc\n" + std::string(9000, 'x') + "\nd\n");
    expect_ended(finished, 1, {"from line 3 on is not stored", "limit of 8192 bytes"});
    EXPECT_EQ(finished.out, "k 2\nk 3\n");
    EXPECT_EQ(payloads(), "a\nb\nc\n");
}

TEST_F(SsctlMaintenance, AppendFitsItsCommitsToASmallLimit) {
    append({"--key", "k"}, "");
    said("retain", {"--max-bytes", "8K"});
    append({"--key", "k"}, numbered_lines("line ", 5000));
    EXPECT_THAT(payloads(), ::testing::EndsWith("line 4999\nline 5000\n"));
    EXPECT_EQ(payloads({"--from", "5000"}), "line 5000\n");
}

TEST_F(SsctlMaintenance, AppendWaitsAtTheLimitForTheSubscriptionToMakeRoom) {
    append({"--key", "other"}, "a\n");
    consume();
    append({"--key", "k"}, numbered_lines("a line of some length ", 1000));
    said("retain", {"--max-bytes", "8K"});
    expect_ended(run(append_command({"--key", "k", "--wait", "20ms"}), "more\n"), 1,
                 {"at its limit of 8192 bytes"});
    Child producer{append_command({"--key", "k", "--wait", "1m"})};
    producer.write("more\n");
    std::this_thread::sleep_for(50ms);
    said("seek", {"--name", "s", "--to", "end"});
    expect_ended(producer.wait(), 0);
    EXPECT_EQ(consume(), "more");
}

TEST_F(SsctlMaintenance, EveryCommandThatWaitsEndsWithAnErrorWhenTheFileIsDeleted) {
    Child producer{append_command({"--key", "k", "--ack"})};
    producer.write("a\n");
    ASSERT_EQ(producer.read_line(), "k 1");
    Child follower{dump_command("cat", {"-f", "--format", "raw"})};
    Child watcher{dump_command("watch", {"--interval", "10ms"})};
    Child consumer{ssctl("consume", {"--key", "k", "--", "awk", "1"})};
    for (Child* child : {&follower, &watcher, &consumer}) ASSERT_TRUE(child->read_line());

    std::filesystem::remove(file);
    producer.write("b\n");
    const Finished produced = producer.wait();
    expect_ended(produced, 1, {"was deleted"});
    ASSERT_EQ(produced.out, "");
    for (Child* child : {&follower, &watcher, &consumer}) {
        expect_ended(child->wait(), 1, {"was deleted"});
    }
}

TEST_F(SsctlMaintenance, AppendAtTheLimitNamesTheSubscriptionAndSeekClearsTheWay) {
    append({"--key", "other"}, "a\n");
    consume();
    append({"--key", "k"}, numbered_lines("a line of some length ", 1000));
    said("retain", {"--max-bytes", "8K"});
    expect_ended(run(append_command({"--key", "k"}), "more\n"), 1,
                 {"at its limit of 8192 bytes", R"(subscription "s")", "appending 0 records"});
    said("seek", {"--name", "s", "--to", "end"});
    append({"--key", "k"}, "more\n");
    EXPECT_EQ(consume(), "more");
}

TEST_F(SsctlMaintenance, BackupAndRepairLeaveTheOriginalAndAnyOtherFileAlone) {
    store({{"k", "first"}, {"k", "second"}, {"k", "third"}});
    EXPECT_THAT(said("repair", {dir / "sound.ss"}), HasSubstr("saved: 3 records\nlost: nothing\n"));
    for (const std::string command : {"backup", "repair"}) {
        expect_ended(run(ssctl(command, {dir / "sound.ss"})), 1, {"already exists"});
        expect_ended(run(ssctl(command, {file})), 1, {"already exists"});
    }
    damage("second");
    const std::string bytes = read_file(file);
    expect_ended(run(ssctl("backup", {copy})), 1, {"repair it"});
    const Finished repaired = run(ssctl("repair", {copy}));
    expect_ended(repaired, 3);
    EXPECT_THAT(repaired.out, HasSubstr("saved: 2 records\nlost: k 2-2\n"));
    EXPECT_TRUE(read_file(file) == bytes);
    file = copy;
    expect_ended(run(dump_command("verify")), 0);
}

TEST_F(SsctlMaintenance, KillsBesideAConsumerLoseAndRepeatNothing) {
    constexpr std::size_t rounds = 12;
    constexpr std::size_t per_round = 50;
    std::mt19937_64 random = runtime::seeded_random();
    Store opened = must(Store::open(file));
    must(set_retention(opened, "k", Retention{.consumed = true}));

    // The handler makes each message a dead letter at its first delivery. When the message is
    // redriven, the handler publishes its payload, without the padding, to `out`.
    App app{"test", {.log = [](const LogEvent& /*event*/) {}}};
    app.broker(FileBroker{file})
        .subscribe("k",
                   [](const Record& record, Context& context) {
                       if (context.id().sequence == record.sequence) return dead_letter("a bug");
                       context.publish({"out", record.payload.substr(0, record.payload.find('.'))});
                       return ack();
                   })
        .max_attempts(1)
        .dead_letter("dead");
    must(app.start());
    const auto await_consumer = [&] {
        eventually([&] {
            must(app.health());
            return must(subscriptions(opened)).at(0).lag == 0;
        });
    };

    // The delay before a kill adapts to how long the command takes on this machine.
    std::map<std::string, std::chrono::microseconds> spans;
    const auto kill_some_time = [&](const std::string& command, const Words& flags) {
        auto& span = spans.try_emplace(command, 20ms).first->second;
        Child child{ssctl(command, flags)};
        std::this_thread::sleep_for(span / 4 + span * (random() % 750) / 1000);
        child.signal(SIGKILL);
        const Finished finished = child.wait();
        if (finished.status != 128 + SIGKILL) expect_ended(finished, 0);
        span = finished.status == 0 ? span * 2 / 3
                                    : std::min<std::chrono::microseconds>(span * 5 / 4, 200ms);
    };

    for (std::size_t round = 0; round < rounds; ++round) {
        Batch batch;
        for (std::size_t index = 1; index <= per_round; ++index) {
            batch.add("k", fmt::format("{:.<4096}", round * per_round + index));
        }
        must(opened.commit(batch));
        await_consumer();
        kill_some_time("redrive", {"--key", "dead"});
        EXPECT_EQ(must(dead_letters(opened)).at(0).not_redriven % per_round, 0);
        kill_some_time("compact", {});
        kill_some_time("backup", {copy});
        if (!std::filesystem::exists(copy)) continue;

        // In any backup, each dead letter is in exactly one state: not yet redriven, redriven and
        // not yet handled, or handled.
        const Store backed_up = must(Store::open(copy, {.read_only = true}));
        EXPECT_THAT(must(verify(backed_up)).damage, ::testing::IsEmpty());
        const KeyInfo last_key = must(info(backed_up)).keys.back();
        EXPECT_EQ(must(dead_letters(backed_up)).at(0).not_redriven +
                      must(subscriptions(backed_up)).at(0).lag +
                      (last_key.key == "out" ? last_key.records : 0),
                  (round + 1) * per_round);
        std::filesystem::remove(copy);
    }
    said("redrive", {"--key", "dead"});
    await_consumer();
    must(app.stop());
    EXPECT_EQ(payloads({"--key", "out"}), numbered_lines("", rounds * per_round));
    expect_ended(run(dump_command("verify")), 0);
}

}  // namespace
}  // namespace streamfile::testing
