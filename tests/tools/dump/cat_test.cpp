#include "tests/support/tool_fixture.hpp"

#include <streamfile/maintenance.hpp>

#include <sys/wait.h>
#include <csignal>

namespace streamfile::testing {
namespace {

using namespace std::chrono_literals;
using namespace std::string_view_literals;
using ::testing::HasSubstr;

class SsdumpCat : public ToolTest {
protected:
    /// Stores records under two keys. The timestamps step back at the record `a3`.
    void store_two_keys() const {
        store({{.key = "a", .payload = "a1", .timestamp = at_second(10)},
               {.key = "b", .payload = "b1", .timestamp = at_second(20)},
               {.key = "a", .payload = "a2", .timestamp = at_second(30)},
               {.key = "a", .payload = "a3", .timestamp = at_second(5)},
               {.key = "b", .payload = "b2", .timestamp = at_second(40)},
               {.key = "a", .payload = "a4", .timestamp = at_second(50)}});
    }

    /// Stores four records under the key `k`, and frees the first two.
    void store_and_free_two() const {
        store({{.key = "k", .payload = "one", .timestamp = Timestamp{1s}},
               {.key = "k", .payload = "two", .timestamp = Timestamp{2s}},
               {"k", "three"},
               {"k", "four"}});
        free_the_old();
    }

    void free_the_old() const {
        Store opened = Store::open(file).value();
        ASSERT_TRUE(set_retention(opened, {.max_age = 24h}));
    }

    /// Expects status 0, these payloads, and this phrase on standard error.
    void expect_noted(const Words& flags, std::string_view out, const std::string& phrase) const {
        const Finished finished = run(dump_command("cat", joined(flags, {"--format", "raw"})));
        expect_ended(finished, 0, {phrase});
        EXPECT_EQ(finished.out, out);
    }
};

TEST_F(SsdumpCat, IsTheDefaultCommand) {
    store({{.key = "k", .payload = "{\"id\":7}", .timestamp = at_second(5) + 6ns}});
    EXPECT_EQ(run({built("tools/ssdump"), "--key", "k", file}).out,
              "2026-01-01T00:00:05.000000006Z k 1 [] {\"id\":7}\n");
}

TEST_F(SsdumpCat, StoredBytesCannotActOnATerminalOrForgeAField) {
    store({{.key = "k",
            .payload = "\x1b[2J\n\0é\xff\\n"sv,
            .headers = Headers{{"a=b", "c], d=e"}},
            .timestamp = at_second(0)}});
    EXPECT_EQ(cat(), R"(2026-01-01T00:00:00.000000000Z k 1 [a\x3db=c\x5d\x2c d=e] )"
                     R"(\x1b[2J\n\x00é\xff\\n)"
                     "\n");
}

TEST_F(SsdumpCat, NdjsonUsesBase64OnlyForWhatIsNotUtf8) {
    store({{"k", "é\"\n", Headers{{"trace", "a1"}}, "", at_second(0)},
           {"k", "\xff", Headers{{"a", "b"}, {"c", "\xfe"}}, "p", at_second(0)}});
    EXPECT_EQ(cat({"--format", "ndjson"}),
              R"({"key":"k","sequence":1,"timestamp":"2026-01-01T00:00:00.000000000Z",)"
              R"("headers":{"trace":"a1"},"payload":"é\"\n"})"
              "\n"
              R"({"key":"k","sequence":2,"timestamp":"2026-01-01T00:00:00.000000000Z",)"
              R"("partition_key":"p","headers_base64":{"a":"Yg==","c":"/g=="},)"
              R"("payload_base64":"/w=="})"
              "\n");
}

TEST_F(SsdumpCat, NdjsonCopiesAKeyToAnotherFile) {
    store({{"k", "\0\xff"sv, Headers{{"\xff", "1"}, {"a", "2"}, {"a", "3"}}, "\xfe"}, {"k", ""}});
    const std::string dumped = cat({"--format", "ndjson"});
    file = dir / "copy.ss";
    append({"--input", "ndjson"}, dumped);
    EXPECT_EQ(cat({"--format", "ndjson"}), dumped);
}

TEST_F(SsdumpCat, SelectsByKeyAndSequence) {
    store_two_keys();
    store({{"c", "c1"}});
    EXPECT_EQ(payloads(), "a1\nb1\na2\na3\nb2\na4\nc1\n");
    EXPECT_EQ(payloads({"--key", "c", "--key", "b", "--key", "c"}), "b1\nb2\nc1\n");
    EXPECT_EQ(payloads({"--from", "2"}), "a2\na3\nb2\na4\n");
    EXPECT_EQ(payloads({"--key", "a", "--from", "2", "--count", "2"}), "a2\na3\n");
    EXPECT_EQ(payloads({"--from", "5"}), "");
    EXPECT_EQ(payloads({"--count", "0"}), "");
}

TEST_F(SsdumpCat, SelectsByTimeThoughTheClockSteppedBack) {
    store_two_keys();
    EXPECT_EQ(payloads({"--since", "2026-01-01T00:00:20Z"}), "b1\na2\nb2\na4\n");
    EXPECT_EQ(payloads({"--until", "2026-01-01 00:00:20"}), "a1\na3\n");
    EXPECT_EQ(
        payloads({"--since", "2026-01-01", "--until", "2026-01-01T01:00:31+01:00", "--from", "2"}),
        "a2\na3\n");
}

TEST_F(SsdumpCat, AnAgeCountsBackFromNow) {
    store({{.key = "k", .payload = "old", .timestamp = std::chrono::system_clock::now() - 48h},
           {.key = "k", .payload = "new"}});
    EXPECT_EQ(payloads({"--since", "1d"}), "new\n");
    EXPECT_EQ(payloads({"--until", "1d"}), "old\n");
}

TEST_F(SsdumpCat, LastCountsWhatIsSelectedOverAllKeys) {
    store_two_keys();
    EXPECT_EQ(payloads({"-n", "3"}), "a3\nb2\na4\n");
    EXPECT_EQ(payloads({"-n", "3", "--count", "1"}), "a3\n");
    EXPECT_EQ(payloads({"-n", "2", "--key", "a"}), "a3\na4\n");
    EXPECT_EQ(payloads({"-n", "9", "--key", "a", "--from", "4"}), "a4\n");
    EXPECT_EQ(payloads({"-n", "2", "--until", "2026-01-01T00:00:40Z"}), "a2\na3\n");
    EXPECT_EQ(payloads({"-n", "0"}), "");
}

TEST_F(SsdumpCat, AKeyThatIsNotThereIsMentioned) {
    store_two_keys();
    const Finished finished = run(dump_command("cat", {"--key", "typo"}));
    expect_ended(finished, 0, {"no key typo"});
    EXPECT_EQ(finished.out, "");
}

TEST_F(SsdumpCat, RetryCopiesAreMarkedOrLeftOut) {
    expect_ended(run({built("examples/shipping/shipping"), file}), 0);
    EXPECT_THAT(cat(), HasSubstr(" (retry for shipping.orders) ["));
    EXPECT_THAT(cat({"--format", "ndjson"}), HasSubstr(R"("retry_for":"shipping.orders")"));
    const std::string originals = cat({"--no-retries"});
    EXPECT_THAT(originals, ::testing::Not(HasSubstr("retry for")));
    EXPECT_THAT(originals, ::testing::AllOf(HasSubstr(" orders 1 "), HasSubstr(" orders.dead 1 ")));
}

TEST_F(SsdumpCat, GoesOnPastDamageAndSaysSo) {
    store({{"k", "before"}, {"k", "the victim"}, {"k", "after"}});
    damage("the victim");
    const Finished finished = run(dump_command("cat", {"--format", "raw"}));
    expect_ended(finished, 3, {"damage"});
    EXPECT_EQ(finished.out, "before\nafter\n");
}

TEST_F(SsdumpCat, StartsAtWhatRetentionHasKeptWithoutAWord) {
    store_and_free_two();
    for (const Words& flags :
         {Words{}, Words{"-n", "9"}, Words{"--since", "1970-01-01"}, Words{"--from", "3"}}) {
        EXPECT_EQ(payloads(flags), "three\nfour\n");
        EXPECT_EQ(payloads(joined(flags, {"--key", "k"})), "three\nfour\n");
    }
}

TEST_F(SsdumpCat, FreedRecordsThatWereAskedForAreANoteAndNoDamage) {
    store_and_free_two();
    expect_noted({"--from", "2"}, "three\nfour\n", "sequences 2 to 2 of key \"k\": retention");
    expect_noted({"--from", "1", "--key", "k"}, "three\nfour\n", "sequences 1 to 2");
}

TEST_F(SsdumpCat, RecordsThatRepairWroteOffAreANoteAndNoDamage) {
    store({{"k", "one"}, {"k", "two"}, {"k", "the victim"}, {"k", "four"}});
    damage("the victim");
    const Store damaged = Store::open(file, {.read_only = true}).value();
    file = dir / "repaired.ss";
    ASSERT_TRUE(repair(damaged, file));

    const std::string phrase = "sequences 3 to 3 of key \"k\": they were lost before";
    expect_noted({}, "one\ntwo\nfour\n", phrase);
    expect_noted({"--from", "3"}, "four\n", phrase);
    expect_noted({"--since", "1d", "--key", "k"}, "one\ntwo\nfour\n", phrase);
    expect_noted({"-n", "2"}, "two\nfour\n", phrase);
    expect_noted({"-n", "2", "--key", "k"}, "two\nfour\n", phrase);
    EXPECT_EQ(payloads({"--since", "1d", "--from", "4"}), "four\n");
}

TEST_F(SsdumpCat, AFollowerThatIsOvertakenSaysSoAndGoesOn) {
    store({{.key = "k", .payload = "seen", .timestamp = Timestamp{1s}}});
    Child ssdump{dump_command("cat", {"-f", "--count", "2", "--format", "raw"})};
    EXPECT_EQ(ssdump.read_line(), "seen");
    ssdump.signal(SIGSTOP);
    siginfo_t stopped{};
    ASSERT_EQ(::waitid(P_PID, ssdump.pid(), &stopped, WSTOPPED), 0);

    store({{.key = "k", .payload = "missed", .timestamp = Timestamp{2s}}, {"k", "kept"}});
    free_the_old();
    Store opened = Store::open(file).value();
    ASSERT_TRUE(compact(opened));
    ssdump.signal(SIGCONT);
    const Finished finished = ssdump.wait();
    expect_ended(finished, 0, {"sequences 2 to 2", "retention"});
    EXPECT_EQ(finished.out, "kept\n");
}

TEST_F(SsdumpCat, FollowShowsEachRecordWithoutWaitingForMore) {
    store({{"k", "skipped"}, {"k", "one"}});
    Child ssdump{dump_command("cat", {"-f", "-n", "1", "--count", "3", "--format", "raw"})};
    EXPECT_EQ(ssdump.read_line(), "one");
    store({{"new-key", "two"}});
    EXPECT_EQ(ssdump.read_line(), "two");
    store({{"k", "three"}, {"k", "four"}});
    const Finished finished = ssdump.wait();
    expect_ended(finished, 0);
    EXPECT_EQ(finished.out, "three\n");
}

TEST_F(SsdumpCat, FollowEndsAtTheEndOfTheStream) {
    store({{"k", "one"}});
    Child ssdump{dump_command("cat", {"--follow", "--format", "raw"})};
    EXPECT_EQ(ssdump.read_line(), "one");
    ASSERT_TRUE(Store::open(file).value().mark_end_of_stream());
    expect_ended(ssdump.wait(), 0);
}

TEST_F(SsdumpCat, FollowEndsOnceUntilHasPassed) {
    store({{.key = "k", .payload = "old", .timestamp = Timestamp{}}, {"k", "new"}});
    EXPECT_EQ(payloads({"-f", "--until", "1h"}), "old\n");
}

TEST_F(SsdumpCat, AClosedPipeEndsItQuietlyWhetherBusyOrAsleep) {
    append({"--key", "k"}, numbered_lines("line ", 20'000));
    for (const Words& flags : {Words{}, Words{"-f"}, Words{"-f", "-n", "1"}}) {
        Child ssdump{dump_command("cat", flags)};
        ASSERT_TRUE(ssdump.read_line());
        ssdump.close_output();
        const Finished finished = ssdump.wait();
        EXPECT_EQ(finished.status, 0);
        EXPECT_EQ(finished.err, "");
    }
}

TEST_F(SsdumpCat, BadValuesAreWrongUsage) {
    expect_ended(run(dump_command("cat", {"--from", "-1"})), 2, {"--from", "whole number"});
    expect_ended(run(dump_command("cat", {"--count", "1e3"})), 2, {"--count", "\"1e3\""});
    expect_ended(run(dump_command("cat", {"--since", "01/02/2026"})), 2, {"--since", "15m"});
    expect_ended(run(dump_command("cat", {"--key", "a b"})), 2, {"--key", "not valid"});
    expect_ended(run(dump_command("cat", {"--format", "xml"})), 2, {"text, ndjson, raw"});
}

}  // namespace
}  // namespace streamfile::testing
