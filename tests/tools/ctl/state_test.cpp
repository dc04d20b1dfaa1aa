#include "tests/support/catalog_fixture.hpp"
#include "tests/support/tool_fixture.hpp"

#include <nlohmann/json.hpp>

// Tests of the commands for values, repeats, patterns and purges.
namespace streamfile::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::MatchesRegex;

class SsctlState : public ToolTest {
protected:
    [[nodiscard]] Finished ssctl(const std::string& command, const Words& flags,
                                 std::string_view input = {}) const {
        return run(joined({built("tools/ssctl"), command, file}, flags), input);
    }
};

TEST_F(SsctlState, SetsAllOfItsInputAndTheDumpKeepsItText) {
    append({"--key", "k"}, "x\n");
    expect_ended(ssctl("state", {"--set", "a b"}, "line\r\n\x1b[2J"), 0);
    expect_ended(ssctl("state", {"--set", "bytes"}, "\xff"), 0);
    must(must(Store::open(file)).set("lease", "", std::chrono::hours{1}));
    EXPECT_THAT(
        run(dump_command("state")).out,
        MatchesRegex(R"(a\\.*b = line\\r\\n\\x1b\[2J.bytes = \\xff.lease \(until 2.*Z\) = .)"));
    EXPECT_EQ(run(dump_command("state", {"--prefix", "b", "--json"})).out,
              "{\"name\":\"bytes\",\"value_base64\":\"/w==\",\"expires\":null}\n");
    expect_ended(ssctl("state", {"--erase", "bytes"}), 0);
    expect_ended(ssctl("state", {"--erase", "bytes"}), 0, {"no such value"});
    expect_ended(ssctl("state", {}), 2, {"--set or --erase"});
    expect_ended(ssctl("state", {"--set", "big"}, std::string(limits::value_bytes + 1, 'x')), 1,
                 {"the limit for a value"});
}

TEST_F(SsctlState, AppendAcknowledgesARepeatAsItsFirstAndStopsAtAFailedExpectation) {
    const Words flags{"--key", "k", "--input", "ndjson", "--ack"};
    const std::string input = R"({"payload":"a","idempotency_key":"1","expected_last":0}
{"payload":"b","idempotency_key":2,"expected_last":1}
)";
    for (int round = 0; round < 2; ++round) {
        EXPECT_EQ(ssctl("append", flags, input).out, "k 1\nk 2\n");
    }
    const Finished refused = ssctl("append", flags, input + R"({"payload":"c","expected_last":2}
{"payload":"d","expected_last":2}
{"payload":"e"}
)");
    expect_ended(refused, 1, {"from line 4 on is not stored", "is 3, and not 2"});
    EXPECT_EQ(payloads(), "a\nb\nc\n");
    expect_ended(ssctl("append", flags, R"({"payload":"","expected_last":-1})"), 1,
                 {"whole number"});
    expect_ended(ssctl("append", flags, R"({"payload":"","idempotency_key":""})"), 1, {"is empty"});
}

TEST_F(SsctlState, PatternsSelectKeysToPrintAndToPurge) {
    store({{"a.1", "one"}, {"b", "two"}, {"a.2", "three"}, {"a.2", "four"}, {"c", "five"}});
    EXPECT_EQ(payloads({"--key", "a.*"}), "one\nthree\nfour\n");
    EXPECT_EQ(payloads({"--key", "*.1", "--key", "c"}), "one\nfive\n");
    expect_ended(run(dump_command("cat", {"--key", "z*"})), 0, {"no key z*"});
    EXPECT_THAT(ssctl("purge", {"--key", "*", "--dry-run"}).out,
                HasSubstr("would free: 5 records of 4 keys"));
    EXPECT_THAT(ssctl("purge", {"--key", "a.*", "--before", "2"}).out, HasSubstr("2 records"));
    EXPECT_THAT(ssctl("purge", {"--key", "b", "--remove"}).out, HasSubstr("removed: 1 key"));
    EXPECT_EQ(payloads(), "four\nfive\n");
    expect_ended(ssctl("purge", {"--key", "b", "--remove", "--before", "1"}), 2, {"--before"});
}

TEST_F(SsctlState, InfoCountsAndListsMoreKeysThanItHoldsInMemory) {
    Batch batch;
    while (batch.size() < 30'000) batch.add(numbered_key(batch.size()), "x");
    batch.add(numbered_key(12'345), std::string(1000, 'x'));
    must(must(Store::open(file)).commit(batch));
    const std::string text = run(dump_command("info")).out;
    EXPECT_THAT(text, HasSubstr("30001 records, 30000 keys"));
    EXPECT_THAT(text, HasSubstr(numbered_key(12'345)));
    EXPECT_THAT(text, HasSubstr("and 29980 more"));
    EXPECT_EQ(nlohmann::json::parse(run(dump_command("info", {"--json"})).out)["keys"].size(),
              30'000U);
}

}  // namespace
}  // namespace streamfile::testing
