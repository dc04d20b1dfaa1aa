#include "tests/support/runtime_fixture.hpp"

#include <set>

namespace streamfile::testing::runtime {
namespace {

using OutcomeOf = PausedTest;

auto always(const Outcome& outcome) {
    return [outcome](const Record& /*record*/) { return outcome; };
}

TEST_F(OutcomeOf, AckAndDropKeepWhatWasPublishedAndTheOthersDiscardIt) {
    const auto handler = [](const Record& record, Context& context) {
        context.publish("out", record.payload);
        if (record.payload == "throw") throw std::runtime_error{"no"};
        if (record.payload == "dead") return dead_letter("no");
        return record.payload == "ack" ? ack() : record.payload == "drop" ? drop() : retry();
    };
    file.subscribe("in", handler).max_attempts(1).dead_letter("dead");
    publish("in", {"ack", "retry", "dead", "throw", "drop"});
    EXPECT_THAT(published("out"), ElementsAre("ack", "drop"));
    EXPECT_THAT(published("dead"), ElementsAre("retry", "dead", "throw"));
    EXPECT_EQ(stats().acked, 1);
    EXPECT_EQ(stats().dropped, 1);
    EXPECT_EQ(stats().dead_lettered, 3);
    EXPECT_EQ(stats().exceptions, 1);
    EXPECT_EQ(stats().handler_calls, 5);
}

TEST_F(OutcomeOf, RetryAfterIsNeverEarlyAndHoldsNothingUp) {
    file.subscribe("in", [](const Record& record, Context& context) {
        return record.payload == "a" && context.attempt() == 1 ? retry_after(24h) : ack();
    });
    publish("in", {"a", "b"});
    advance(24h - 1ms);
    EXPECT_THAT(history(), ElementsAre("a#1@0", "b#1@0"));
    EXPECT_EQ(stats().waiting_retries, 1);
    EXPECT_EQ(stats().lag, 0);
    advance(1ms);
    EXPECT_THAT(history(), ElementsAre("a#1@0", "b#1@0", "a#2@86400000"));
    EXPECT_EQ(stats().waiting_retries, 0);
}

TEST_F(OutcomeOf, TheLastAttemptIsADeadLetterWithHeadersCountOriginAndOneId) {
    std::set<std::string> ids;
    const auto refuse = [&](const Record& record, Context& context) {
        ids.insert(context.id().to_string());
        seen.add(record.headers.find(retry_count).value_or("none"));
        return retry_after(1s);
    };
    file.subscribe("in", refuse).max_attempts(3).dead_letter("dead");
    file.subscribe("dead", refuse).max_attempts(2).dead_letter("deader");
    start();
    must(test->publish("in", "a", {{{"Trace", "t"}}, "p"}));
    advance(1h);

    EXPECT_THAT(seen.lines(), ElementsAre("none", "1", "2", "3", "1"));
    EXPECT_THAT(history("dead"), ElementsAre("a#1@2000", "a#2@3000"));
    EXPECT_THAT(ids, ElementsAre(::testing::EndsWith("/in/1")));
    const TestMessage letter = must(test->published("dead")).at(0);
    EXPECT_EQ(letter.partition_key, "p");
    EXPECT_EQ(letter.headers, (Headers{{"Trace", "t"},
                                       {retry_count, "3"},
                                       {"x-dead-letter-key", "in"},
                                       {"x-dead-letter-sequence", "1"},
                                       {"x-dead-letter-subscription", "app.in"},
                                       {"x-dead-letter-reason", "max_attempts reached"}}));
    const TestMessage second = must(test->published("deader")).at(0);
    EXPECT_EQ(second.headers.size(), letter.headers.size());
    EXPECT_EQ(second.headers.find("x-dead-letter-key"), "dead");
}

TEST_F(OutcomeOf, AMessageAtEveryHeaderLimitCanStillBeDeadLettered) {
    file.subscribe("in", always(dead_letter(std::string(1 << 20, 'r'))))
        .max_attempts(3)
        .dead_letter("dead");
    start();
    Headers headers;
    while (headers.size() < limits::header_count) headers.add("n", std::string(255, 'v'));
    must(test->publish("in", "a", {headers}));
    EXPECT_THAT(*must(test->published("dead")).at(0).headers.find("x-dead-letter-reason"),
                SizeIs(2048));
}

TEST_F(OutcomeOf, AForgedCountIsNotBelieved) {
    file.subscribe("in", always(retry())).max_attempts(2);
    start();
    must(test->publish("in", "a", {{{"X-RustStream-Retry-Count", "7"}}}));
    EXPECT_THAT(history(), ElementsAre("a#1@0", "a#2@0"));
    EXPECT_EQ(test->deliveries("in").at(1).message.headers, (Headers{{retry_count, "1"}}));
}

TEST_F(OutcomeOf, GivingUpWithNoKeyIsLoggedOnOneLineAndCounted) {
    file.subscribe("in", always(dead_letter("bad\nerror: forged")));
    publish("in", {"a"});
    EXPECT_EQ(stats().discarded, 1);
    EXPECT_THAT(log.lines(), ElementsAre(HasSubstr(R"("bad\x0aerror: forged")")));
}

TEST_F(OutcomeOf, ACopyIsSeenOnlyByTheSubscriptionThatAskedForIt) {
    file.subscribe("in", always(retry())).name("picky").max_attempts(3);
    file.subscribe("in", note()).name("easy");
    publish("in", {"a", "b"});
    EXPECT_THAT(seen.lines(), ElementsAre("a", "b"));
    EXPECT_EQ(stats().retried, 4);
    EXPECT_EQ(app.stats().at(1).lag, 0);
    EXPECT_THAT(published("in"), ElementsAre("a", "b"));
}

TEST_F(OutcomeOf, OutRetryIsForAllWhoReadThatKeyAndKeepsCounting) {
    file.subscribe("in", always(retry_after(1s))).out_retry("slow");
    file.subscribe("slow", always(retry())).max_attempts(3).dead_letter("dead");
    file.subscribe("slow", note()).name("audit");
    publish("in", {"a"});
    advance(1s);
    EXPECT_THAT(history(), ElementsAre("a#1@0"));
    EXPECT_THAT(seen.lines(), ElementsAre("a"));
    EXPECT_THAT(history("slow"), ElementsAre("a#2@1000", "a#2@1000", "a#3@1000"));
    EXPECT_EQ(must(test->published("dead")).at(0).headers.find(retry_count), "3");
}

TEST_F(OutcomeOf, BackoffPacesRetriesExceptionsAndDroppedTokens) {
    const auto handler = [](const Record& /*record*/, Context& context) {
        if (context.attempt() == 2) throw 42;
        if (context.attempt() == 3) (void)context.defer();
        return context.attempt() == 4 ? retry_after(5ms) : retry();
    };
    file.subscribe("in", handler).max_attempts(5).backoff({1s, 3s, 2, 0});
    publish("in", {"a"});
    advance(1h);
    EXPECT_THAT(history(), ElementsAre("a#1@0", "a#2@1000", "a#3@3000", "a#4@6000", "a#5@6005"));
}

TEST_F(OutcomeOf, JitterSpreadsRetriesOut) {
    file.subscribe("in", always(retry())).max_attempts(2).backoff({10s, 10s, 1, 0.5});
    publish("in", numbers(50));
    advance(10s);
    std::set<std::chrono::nanoseconds> times;
    for (const TestDelivery& one : test->deliveries("in")) {
        if (one.attempt == 2) times.insert(one.elapsed);
    }
    EXPECT_EQ(stats().discarded, 50);
    EXPECT_GT(times.size(), 40);
    EXPECT_GE(*times.begin(), 5s);
}

TEST_F(OutcomeOf, EndlessRetriesWithNoCapBackOff) {
    file.subscribe("in", always(retry()));
    publish("in", {"a"});
    advance(1h);
    EXPECT_THAT(history().size(), ::testing::AllOf(::testing::Gt(60), ::testing::Lt(100)));
}

TEST_F(OutcomeOf, AnAckWhosePublishingFailedIsNoAck) {
    const auto handler = [](const Record& /*record*/, Context& context) {
        context.publish("out", "fine");
        context.publish("not a key", "x");
        return ack();
    };
    file.subscribe("in", handler).max_attempts(1).dead_letter("dead");
    publish("in", {"a"});
    EXPECT_THAT(published("out"), IsEmpty());
    EXPECT_THAT(published("dead"), ElementsAre("a"));
    EXPECT_THAT(log.text(), HasSubstr("not a key"));
}

TEST_F(OutcomeOf, DeferredWithoutATokenIsAnException) {
    file.subscribe("in", always(deferred())).on_exception(OnFailure::stop);
    start();
    EXPECT_THAT(error_of(test->publish("in", "a")).message, HasSubstr("subscription app.in"));
    EXPECT_EQ(stats().state, SubscriptionState::failed);
    EXPECT_EQ(stats().lag, 1);
}

TEST_F(OutcomeOf, APayloadThatDoesNotDecodeFollowsTheSetting) {
    struct Refusing {
        static Result<int> decode(std::string_view /*payload*/) { throw std::range_error{"no"}; }
    };
    file.subscribe<int>(
            "in", [](int /*value*/) { return ack(); }, Refusing{})
        .on_undecodable(OnFailure::drop)
        .max_attempts(1)
        .dead_letter("dead");
    publish("in", {"a"});
    EXPECT_EQ(stats().undecodable, 1);
    EXPECT_EQ(stats().dropped, 1);
    EXPECT_THAT(published("dead"), IsEmpty());
}

TEST_F(OutcomeOf, AnotherBrokerGetsOnlyWhatAnAckPublished) {
    const FileBroker& other = app.broker(FileBroker{"other.ss"});
    file.subscribe("in", [&](const Record& record, Context& context) {
        context.publish_to(other.publisher(), "out", record.payload);
        return context.attempt() == 1 ? retry() : ack();
    });
    publish("in", {"a"});
    EXPECT_THAT(must(test->published(other, "out")), SizeIs(1));
    EXPECT_THAT(published("out"), IsEmpty());
}

TEST_F(OutcomeOf, AMessageIsNotAckedUnlessTheOtherBrokerConfirms) {
    const Publisher closed = FileBroker{"never-started.ss"}.publisher();
    file.subscribe("in", [&](const Record& record, Context& context) {
        context.publish_to(closed, "out", record.payload);
        return ack();
    });
    publish("in", {"a"});
    EXPECT_EQ(stats().acked, 0);
    EXPECT_EQ(stats().waiting_retries, 1);
}

TEST_F(OutcomeOf, RetriesPastThePayloadBudgetAreReadAgainInTheOrderTheyFallDue) {
    FileBroker& small = app.broker(FileBroker{"small.ss", {.retry_payload_bytes = 1000}});
    small.subscribe("in", [&](const Record& record, Context& context) {
        if (context.attempt() == 1) return retry_after(1s * (record.sequence % 2 + 1));
        seen.add(record.payload);
        return ack();
    });
    start();
    for (const std::string& payload : numbers(100)) must(test->publish(small, {"in", payload}));
    advance(2s);
    Lines expected;
    for (const int first : {2, 1}) {
        for (int number = first; number <= 100; number += 2) {
            expected.push_back(std::to_string(number));
        }
    }
    EXPECT_EQ(seen.lines(), expected);
}

TEST_F(OutcomeOf, ASeekBackDeliversOriginalsAgainButNoCopies) {
    bool has_sought = false;
    file.subscribe("in", [&](const Record& record, Context& context) {
        if (record.payload == "rewind" && !std::exchange(has_sought, true)) {
            context.seek(Position::beginning());
        }
        return record.payload == "a" && !has_sought && context.attempt() == 1 ? retry() : ack();
    });
    publish("in", {"a"});
    publish("in", {"rewind"});
    EXPECT_THAT(history(), ElementsAre("a#1@0", "a#2@0", "rewind#1@0", "a#1@0", "rewind#1@0"));
}

TEST_F(OutcomeOf, AHandlerSeeksToASequenceATimeAndTheEnd) {
    const Timestamp later = std::chrono::sys_days{std::chrono::year{2040} / 1 / 1};
    file.subscribe("in", [&](const Record& record, Context& context) {
        if (record.payload == "1") context.seek(Position::sequence(3));
        if (record.payload == "3") context.seek(Position::time(later));
        if (record.payload == "late") context.seek(Position::end());
        return note()(record);
    });
    start();
    for (const std::string& payload : numbers(4)) must(file.publisher().publish("in", payload));
    must(file.publisher().publish({.key = "in", .payload = "late", .timestamp = later}));
    publish("in", {"skipped"});
    publish("in", {"new"});
    EXPECT_THAT(seen.lines(), ElementsAre("1", "3", "late", "new"));
}

TEST_F(OutcomeOf, ASeekWaitsForWhatIsInFlightAndKeepsItsEffects) {
    file.subscribe("in", tokens.handler()).workers(2);
    publish("in", {"a", "b"});
    Token first = tokens.take("a");
    Token second = tokens.take("b");
    second.context().seek(second.context().position());
    must(second.settle(ack()));
    advance(1s);
    EXPECT_EQ(tokens.size(), 0);

    must(first.context().publish("out", "a"));
    must(first.settle(ack()));
    advance(1s);
    EXPECT_EQ(tokens.size(), 1);
    EXPECT_TRUE(tokens.take("b").settle(ack()));
    EXPECT_THAT(published("out"), ElementsAre("a"));
}

}  // namespace
}  // namespace streamfile::testing::runtime
