#include "tests/support/runtime_fixture.hpp"

namespace streamfile::testing::runtime {
namespace {

/// A stage under `TestApp`.
class Stage : public RuntimeTest {
protected:
    StdioBroker& stdio(const StdioBrokerOptions& options = {}) {
        return app.broker(StdioBroker{options});
    }
    void start() { test = must(TestApp::start(app)); }
    void receive(const NewRecord& record) { must(test->publish(record)); }

    /// Returns each line that was written under the key, as `PAYLOAD#RETRY_COUNT`.
    [[nodiscard]] Lines written(std::string_view key) const {
        Lines lines;
        for (const TestMessage& message : must(test->published(key))) {
            lines.push_back(message.payload + "#" +
                            std::string{message.headers.find(retry_count).value_or("")});
        }
        return lines;
    }
    [[nodiscard]] std::vector<std::uint32_t> attempts(std::string_view key) const {
        std::vector<std::uint32_t> numbers;
        for (const TestDelivery& one : test->deliveries(key)) numbers.push_back(one.attempt);
        return numbers;
    }

    static Outcome refuse(const Record& /*record*/) { return retry(); }

    App app = make_app();
    std::optional<TestApp> test;
};

TEST_F(Stage, WithoutOutRetryFailsToStartAndSaysWhatToAdd) {
    stdio().subscribe("in", note());
    EXPECT_THAT(error_of(TestApp::start(app)).message, HasSubstr(R"(.out_retry("in.retry"))"));
}

TEST_F(Stage, RetriesInOrderWithoutWritingCopies) {
    const auto handler = [&](const Record& record, Context& context) {
        seen.add(std::string{record.payload} +
                 std::string{record.headers.find(retry_count).value_or("")});
        return record.payload == "a" && context.attempt() < 3 ? retry_after(1s) : ack();
    };
    stdio().subscribe("in", handler).retry_in_order();
    start();
    receive({"in", "a"});
    receive({"in", "b"});
    EXPECT_EQ(app.stats().at(0).waiting_retries, 1);
    must(test->advance(2s));
    EXPECT_THAT(seen.lines(), ElementsAre("a", "a1", "a2", "b"));
    EXPECT_THAT(written("in"), IsEmpty());
    EXPECT_EQ(app.stats().at(0).lag, 0);
}

TEST_F(Stage, PostponesWithACopyThatKeepsItsCount) {
    stdio()
        .subscribe("in", [](const Record&) { return postpone(1s); })
        .out_retry("again")
        .max_attempts(1)
        .dead_letter("dead");
    start();
    receive({"in", "a"});
    EXPECT_THAT(written("again"), IsEmpty());
    must(test->advance(1s));
    EXPECT_THAT(written("again"), ElementsAre("a#"));
    EXPECT_THAT(written("dead"), IsEmpty());
}

TEST_F(Stage, CannotBeShared) {
    stdio({.loopback = true}).subscribe("in", note()).shared();
    EXPECT_THAT(error_of(TestApp::start(app)).message, HasSubstr("share"));
}

TEST_F(Stage, HasNoPatternsAndNoLaterSubscriptions) {
    App matching = make_app();
    matching.broker(StdioBroker{{.loopback = true}}).subscribe("in.*", note());
    EXPECT_THAT(error_of(TestApp::start(matching)).message, HasSubstr("only a file has patterns"));
    StdioBroker& broker = stdio({.loopback = true});
    start();
    EXPECT_THAT(error_of(broker.subscribe("in", note()).start()).message,
                HasSubstr("with the app"));
}

TEST_F(Stage, CannotReplayOrSeek) {
    App replaying = make_app();
    replaying.broker(StdioBroker{{.loopback = true}}).subscribe("in", note()).replay();
    EXPECT_THAT(error_of(TestApp::start(replaying)).message, HasSubstr("remove replay"));

    stdio({.loopback = true}).subscribe("in", [](const Record&, Context& context) {
        context.seek(Position::beginning());
        return ack();
    });
    start();
    receive({"in", "a"});
    EXPECT_THAT(test->outcomes("in"), ElementsAre(ack()));
    EXPECT_THAT(log.text(), HasSubstr("only a file can seek"));
}

TEST_F(Stage, WritesACopyWhenItFallsDueAndDiscardsWhatWasPublished) {
    const auto handler = [](const Record& record, Context& context) {
        context.publish("out", record.payload);
        return record.payload == "a" ? retry_after(2s) : drop();
    };
    stdio().subscribe("in", handler).out_retry("again");
    start();
    receive({"in", "a", Headers{{"trace", "t"}}, "customer"});
    receive({"in", "b"});
    must(test->advance(1999ms));
    EXPECT_THAT(written("again"), IsEmpty());
    EXPECT_EQ(app.stats()[0].waiting_retries, 1);

    must(test->advance(1ms));
    const TestMessage copy = must(test->published("again")).at(0);
    EXPECT_EQ(copy.headers, (Headers{{"trace", "t"}, {retry_count, "1"}}));
    EXPECT_EQ(copy.partition_key, "customer");
    EXPECT_THAT(written("out"), ElementsAre("b#"));
}

TEST_F(Stage, GoesOnCountingFromTheHeader) {
    stdio().subscribe("in", refuse).out_retry("again").max_attempts(3).dead_letter("dead");
    start();
    for (const std::string_view count : {"1", "2", "x", "-1", "", "99999999999"}) {
        receive({"in", count, Headers{{"X-RustStream-Retry-Count", count}}});
    }
    EXPECT_THAT(attempts("in"), ElementsAre(2, 3, 1, 1, 1, 4'294'967'295));
    EXPECT_THAT(written("again"), ElementsAre("1#2", "x#1", "-1#1", "#1"));
    EXPECT_THAT(written("dead"), ElementsAre("2#3", "99999999999#4294967295"));
    EXPECT_EQ(must(test->published("dead"))[0].headers.find("x-dead-letter-sequence"), "2");
}

TEST_F(Stage, CountsTheAttemptsOnADeadLetterAfresh) {
    StdioBroker& broker = stdio({.loopback = true});
    broker.subscribe("in", refuse).max_attempts(3).dead_letter("dead");
    broker.subscribe("dead", refuse).max_attempts(2).dead_letter("deader");
    broker.subscribe("deader", refuse).max_attempts(2).dead_letter("deadest");
    start();
    receive({"in", "a"});
    EXPECT_THAT(attempts("in"), ElementsAre(1, 2, 3));
    EXPECT_THAT(attempts("dead"), ElementsAre(1, 2));
    EXPECT_THAT(attempts("deader"), ElementsAre(1, 2));
    EXPECT_THAT(written("deadest"), ElementsAre("a#2"));
    EXPECT_THAT(written("dead"), IsEmpty());
}

TEST_F(Stage, LoopsACopyBackToItsSubscriptionAlone) {
    StdioBroker& broker = stdio({.loopback = true});
    broker.subscribe("in", refuse).max_attempts(3);
    broker.subscribe("in", note()).name("bystander");
    start();
    receive({"in", "a"});
    EXPECT_THAT(seen.lines(), ElementsAre("a"));
    EXPECT_EQ(app.stats()[0].retried, 2);
}

TEST_F(Stage, CarriesARecordThatIsAtTheLimitOfHeadersThroughItsRetries) {
    Headers full;
    while (full.size() < limits::header_count) full.add("n", std::string(255, 'v'));
    stdio().subscribe("in", refuse).out_retry("again").max_attempts(1).dead_letter("dead");
    start();
    receive({"in", "a", full});
    receive({"in", "a", must(test->published("dead")).at(0).headers});
    EXPECT_THAT(written("dead"), SizeIs(2));
}

TEST_F(Stage, GivesEveryLineAnIdOfItsOwn) {
    stdio({.loopback = true}).subscribe("in", [&](const Record&, Context& context) {
        seen.add(context.id().to_string().substr(32));
        return ack();
    });
    test = must(TestApp::start(app, {.records = {{"in", "a"}, {"in", "a"}}}));
    EXPECT_THAT(seen.lines(), ElementsAre("/in/1", "/in/2"));
}

TEST_F(Stage, PassesOnWhatAFailedSubscriptionCannotHandle) {
    StdioBroker& broker = stdio();
    broker.subscribe("in", [](const Record&) -> Outcome { throw std::runtime_error{"bug"}; })
        .on_exception(OnFailure::stop)
        .out_retry("again");
    start();
    EXPECT_FALSE(test->publish("in", "a"));
    EXPECT_THAT(written("again"), ElementsAre("a#"));
}

TEST_F(Stage, TakesWhatAFileSubscriptionAndAPublisherSend) {
    FileBroker& file = app.broker(FileBroker{"unused.ss"});
    StdioBroker& out = stdio();
    file.subscribe("in", [&](const Record& record, Context& context) {
        context.publish_to(out.publisher(), "out", record.payload);
        return ack();
    });
    start();
    receive({"in", "a"});
    out.publisher().submit("out", "b", [&](const Result<Appended>& appended) {
        seen.add(std::to_string(must(appended).sequence));
    });
    must(test->settle());
    EXPECT_THAT(must(test->published(out, "out")), SizeIs(2));
    EXPECT_THAT(seen.lines(), ElementsAre("2"));
}

}  // namespace
}  // namespace streamfile::testing::runtime
