#include "tests/runtime/runtime_test.hpp"
#include "tests/tools/tool_test.hpp"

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

    /// What the command prints. It must succeed.
    std::string said(const std::string& command, const Words& flags = {}) const {
        const Finished finished = run(ssctl(command, flags));
        expect_ended(finished, 0);
        return finished.out;
    }

    /// Runs subscription `s` on key `k` until it is idle. What `program` fails goes to `dead`.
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
                                      {"backup", {copy}},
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

TEST_F(SsctlMaintenance, SeekAndUnsubscribeRefuseWhileAnotherProcessRunsTheSubscription) {
    append({"--key", "k"}, "a\n");
    Child consumer{ssctl("consume", {"--key", "k", "--name", "s", "--", "echo", "running"})};
    ASSERT_EQ(consumer.read_line(), "running");
    expect_ended(run(ssctl("seek", {"--name", "s", "--to", "end"})), 1, {"is running"});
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

    // Each message dies once. When it comes back, its number goes to `out`.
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
        runtime::eventually([&] {
            must(app.health());
            return must(subscriptions(opened)).at(0).lag == 0;
        });
    };

    // The span in which a kill falls follows how long the command takes on this machine.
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

        // In any backup, each letter is yet to be sent, on its way, or through.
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
