#include "tests/support/runtime_fixture.hpp"

namespace streamfile::testing::runtime {
namespace {

using Batches = PausedTest;

std::string joined_payloads(std::span<const Record> records) {
    std::string text;
    for (const Record& record : records) text += record.payload;
    return text;
}

TEST_F(Batches, GoWhenFullOrWhenTheFirstHasWaited) {
    const auto handler = [&](std::span<const Record> records) {
        seen.add(joined_payloads(records));
        return ack();
    };
    file.subscribe_batch("in", handler).batch(3, 1s);
    publish("in", {"a", "b", "c", "d"});
    advance(999ms);
    publish("in", {"e"});
    EXPECT_THAT(seen.lines(), ElementsAre("abc"));
    advance(1ms);
    EXPECT_THAT(seen.lines(), ElementsAre("abc", "de"));
}

TEST_F(Batches, TakeAnOutcomeAndATokenForEachMessage) {
    const auto handler = [&](std::span<const Record> records, std::span<Context> contexts) {
        for (Context& context : contexts) context.publish("out", context.record().payload);
        (void)tokens.handler()(records[2], contexts[2]);
        return std::vector{ack(), dead_letter("no"), deferred()};
    };
    file.subscribe_batch("in", handler).max_attempts(2).dead_letter("dead");
    publish("in", {"a", "b", "c"});
    EXPECT_THAT(published("out"), ElementsAre("a"));
    EXPECT_THAT(published("dead"), ElementsAre("b"));
    must(tokens.take("c").settle(ack()));
    must(test->settle());
    EXPECT_THAT(published("out"), ElementsAre("a", "c"));
}

TEST_F(Batches, WithTheWrongNumberOfOutcomesAreRetriedWhole) {
    file.subscribe_batch("in", [](std::span<const Record>) { return std::vector{ack()}; });
    publish("in", {"a", "b"});
    EXPECT_EQ(stats().waiting_retries, 2);
    EXPECT_THAT(log.text(), HasSubstr("1 outcomes for 2 messages"));
}

}  // namespace
}  // namespace streamfile::testing::runtime
