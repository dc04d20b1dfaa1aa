#include "tests/support/runtime_fixture.hpp"

#include <atomic>
#include <latch>

namespace streamfile::testing::runtime {
namespace {

using Timeouts = PausedTest;
using TimeoutsOnThreads = FileTest;

/// Publishes, and hangs in the first attempt at the payload `hang` until it is told to stop.
Outcome hang_once(const Record& record, Context& context) {
    context.publish("out", std::string{record.payload} + std::to_string(context.attempt()));
    if (record.payload == "hang" && context.attempt() == 1) {
        eventually([&] { return context.stop_token().stop_requested(); });
    }
    return ack();
}

TEST_F(Timeouts, FailATokenAndDiscardItsLateAnswer) {
    file.subscribe("in", tokens.handler()).timeout(30s).max_attempts(1).dead_letter("dead");
    publish("in", {"slow", "quick"});
    Token slow = tokens.take("slow");
    advance(29s);
    must(tokens.take("quick").settle(ack()));
    EXPECT_FALSE(slow.context().stop_token().stop_requested());
    advance(1s);
    EXPECT_TRUE(slow.context().stop_token().stop_requested());
    EXPECT_EQ(stats().in_flight, 0);

    must(slow.context().publish("out", "late"));
    EXPECT_EQ(error_of(slow.settle(ack())).code, ErrorCode::timeout);
    must(test->settle());
    EXPECT_THAT(published("out"), IsEmpty());
    EXPECT_EQ(must(test->published("dead")).at(0).headers.find("x-dead-letter-error"),
              "timed out after 30 s");
    EXPECT_EQ(stats().timeouts, 1);
    EXPECT_THAT(log.text(), HasSubstr("record 1 of in, attempt 1: timed out after 30 s"));
}

TEST_F(Timeouts, SignalAHandlerThatBlocksTheTestsOwnThread) {
    file.subscribe("in", hang_once).timeout(200ms);
    publish("in", {"hang"});
    advance(1s);
    EXPECT_EQ(test->outcomes("in").at(0).kind(), Outcome::Kind::timed_out);
    EXPECT_THAT(published("out"), ElementsAre("hang2"));
}

TEST_F(Timeouts, AReasonReachesTheLogAndTheDeadLetter) {
    const auto handler = [](const Record& record, Context& context) {
        if (record.payload == "throws") throw std::runtime_error{"no route"};
        if (record.payload == "silent") return retry();
        return retry_after(1s).because("503 \x1b in attempt " + std::to_string(context.attempt()));
    };
    file.subscribe("in", handler).max_attempts(2).dead_letter("dead");
    publish("in", {"silent", "throws", "explains"});
    advance(2s);
    for (const TestMessage& letter : must(test->published("dead"))) {
        seen.add(std::string{letter.headers.find("x-dead-letter-reason").value_or("")} + "|" +
                 std::string{letter.headers.find("x-dead-letter-error").value_or("none")});
    }
    EXPECT_THAT(seen.lines(),
                ElementsAre("max_attempts reached|none", "exception: no route|no route",
                            "max_attempts reached|503 \x1b in attempt 2"));
    EXPECT_THAT(log.text(), HasSubstr(R"(attempt 1: 503 \x1b in attempt 1)"));
}

TEST_F(TimeoutsOnThreads, WorkInAPolledApp) {
    append("in", {"hang"});
    App app = make_app();
    app.broker(FileBroker{path, {.until = Until::idle}}).subscribe("in", hang_once).timeout(200ms);
    must(app.start_polled());
    eventually([&] { return app.poll() && app.finished(); });
    must(app.stop());
    EXPECT_THAT(stored("out"), ElementsAre("hang2"));
}

TEST_F(TimeoutsOnThreads, ReplaceTheThreadOfABatchThatIgnoresThem) {
    append("in", {"a", "b", "c"});
    std::latch freed{1};
    App app{"app", {.log = [](const LogEvent&) {}, .max_threads = 1}};
    const auto handler = [&](std::span<const Record> records, std::span<Context> contexts) {
        for (Context& context : contexts) context.publish("out", context.record().payload);
        if (records[0].sequence == 1 && contexts[0].attempt() == 1) freed.wait();
        contexts[0].set("last", records[0].payload);
        return ack();
    };
    app.broker(FileBroker{path, {.until = Until::idle}})
        .subscribe_batch("in", handler)
        .batch(2)
        .retry_in_order()
        .timeout(300ms);
    must(app.start());
    EXPECT_TRUE(app.wait()) << "a handler that has timed out does not hold the stop up";
    EXPECT_EQ(stored_subscription().running, false);
    freed.count_down();
    EXPECT_THAT(stored("out"), ElementsAre("a", "b", "c"));
    EXPECT_EQ(must(must(Store::open(path)).get("last")), "c");
}

TEST_F(TimeoutsOnThreads, FreeTheRestOfABatchThatIsHandledOneByOne) {
    append("in", {"a", "b", "c"});
    std::latch freed{1};
    App app = make_app();
    const auto handler = [&](std::span<const Record> records, std::span<Context> contexts) {
        std::vector<Outcome> outcomes(records.size(), ack());
        if (records.size() == 1 && records[0].payload == "a") freed.wait();
        if (records.size() == 3) {
            // The second reads what the first has set in vain, so each needs a call of its own.
            contexts[0].set("n", "1");
            contexts[1].set("m", must(contexts[1].get("n")).value_or(""));
            outcomes[0] = retry();
        }
        return outcomes;
    };
    app.broker(FileBroker{path}).subscribe_batch("in", handler).timeout(300ms).max_attempts(1);
    must(app.start());
    eventually([&] { return app.stats().at(0).timeouts == 1 && app.stats().at(0).acked == 2; });
    freed.count_down();
}

TEST_F(TimeoutsOnThreads, FailTheHealthOnceTooManyHandlersHang) {
    append_numbers(100);
    std::latch freed{1};
    std::atomic<int> hanging = 0;
    App app = make_app();
    const auto handler = [&](const Record& /*record*/) {
        ++hanging;
        freed.wait();
        return ack();
    };
    app.broker(FileBroker{path}).subscribe("in", handler).workers(4).timeout(5ms);
    must(app.start());
    eventually([&] { return app.stats().at(0).timeouts >= 32 + 4; });
    EXPECT_THAT(error_of(app.health()).message, HasSubstr("timed out and still run"));
    EXPECT_LE(hanging, 32 + 4);
    freed.count_down();
    eventually([&] { return app.stats().at(0).acked == 100 && app.health(); });
}

}  // namespace
}  // namespace streamfile::testing::runtime
