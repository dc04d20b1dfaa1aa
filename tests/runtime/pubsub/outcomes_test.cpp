// Tests that run both on the emulator and in TestApp.

#include "examples/payments/checkout.hpp"
#include "tests/runtime/pubsub/pubsub_test.hpp"

#include <fmt/format.h>

namespace streamfile::testing::pubsub {
namespace {

using checkout::BankAnswer;

class Anywhere : public PubSubTest, public ::testing::WithParamInterface<bool> {
protected:
    Anywhere() : PubSubTest(GetParam()) {}
    void TearDown() override { EXPECT_TRUE(app.stop()); }

    /// Runs the payments example with a bank that gives these answers in turn, and then repeats the
    /// last.
    void start_payments(const std::vector<BankAnswer>& answers) {
        const auto bank = [this, answers](const checkout::Payment& payment, std::uint32_t attempt) {
            times.push_back(elapsed());
            seen.add(fmt::format("{}#{}", payment.id, attempt));
            return answers.at(std::min(times.size(), answers.size()) - 1);
        };
        checkout::subscribe(broker(), bank, [this](const Record& letter) {
            notes.add(fmt::format(
                "{} {} {}", letter.payload, letter.headers.find("trace").value_or("-"),
                letter.headers.find("CloudPubSubDeadLetterSourceDeliveryCount").value_or("-")));
        });
        start();
    }

    /// Subscribes to `work` a handler that adds each delivery to `seen` as `PAYLOAD#ATTEMPT`, and
    /// answers with these outcomes in turn.
    Subscription& answer(const std::vector<Outcome>& outcomes) {
        return broker().subscribe("work", [this, outcomes](const Record& record, Context& context) {
            seen.add(fmt::format("{}#{}", record.payload, context.attempt()));
            return outcomes.at(std::min(seen.lines().size(), outcomes.size()) - 1);
        });
    }

    void until_reviewed() {
        until([this] { return !notes.lines().empty(); });
    }

    static constexpr std::string_view payment = R"({"id":7,"card":"visa"})";
    /// Long enough for a message that was never answered to outlive its lease and come again.
    static constexpr auto quiet = 12s;
    /// The time of each call to the bank.
    std::vector<std::chrono::milliseconds> times;
};

TEST_P(Anywhere, AHeldPaymentReturnsOnlyAfterItsDelayAndHoldsNoOtherUp) {
    start_payments({BankAnswer::held, BankAnswer::charged});
    publish({"payments", payment});
    until([this] { return stats().waiting_retries == 1; });
    // Publish a message every second, for longer than a lease lasts.
    for (int other = 0; other < 15; ++other) {
        publish({"payments", R"({"id":8,"card":"visa"})"});
        pass(1s);
    }
    until_seen(17);

    EXPECT_EQ(seen.lines().back(), "7#2");
    EXPECT_GE(times.back() - times.front(), 30s);
    until([this] { return stats().acked == 16; });
    EXPECT_EQ(stats().waiting_retries, 0);
    EXPECT_THAT(log.lines(), IsEmpty());
}

TEST_P(Anywhere, AnUnreachablePaymentIsDeliveredFiveTimesAndThenReviewedIntact) {
    start_payments({BankAnswer::unreachable});
    publish({"payments", payment, Headers{{"trace", "a1"}}});
    until_reviewed();
    pass(quiet);

    EXPECT_THAT(seen.lines(), ElementsAre("7#1", "7#2", "7#3", "7#4", "7#5"));
    EXPECT_THAT(notes.lines(), ElementsAre(fmt::format("{} a1 5", payment)));
    EXPECT_EQ(stats().retried, 4);
    EXPECT_EQ(stats().dead_lettered, 1);
}

TEST_P(Anywhere, ADeclinedPaymentIsHandledOnceAndNeverReviewed) {
    start_payments({BankAnswer::declined});
    publish({"payments", payment});
    until_seen(1);
    pass(quiet);

    EXPECT_THAT(seen.lines(), ElementsAre("7#1"));
    EXPECT_THAT(notes.lines(), IsEmpty());
    EXPECT_EQ(stats().dropped, 1);
}

TEST_P(Anywhere, APaymentDeclinedOnItsLastDeliveryIsReviewed) {
    std::vector answers(4, BankAnswer::unreachable);
    answers.push_back(BankAnswer::declined);
    start_payments(answers);
    publish({"payments", payment});
    until_reviewed();
    until([this] { return stats().dead_lettered == 1; });

    EXPECT_THAT(seen.lines(), SizeIs(5));
    EXPECT_EQ(stats().dropped, 0);
}

TEST_P(Anywhere, AMalformedPaymentIsLoggedAndReachesReview) {
    start_payments({BankAnswer::charged});
    publish({"payments", "{\"id\":"});
    until_reviewed();

    EXPECT_THAT(seen.lines(), IsEmpty());
    EXPECT_THAT(notes.lines(), ElementsAre("{\"id\": - 5"));
    EXPECT_THAT(log.text(), HasSubstr("undecodable"));
}

TEST_P(Anywhere, DeadLetterNacksUpToTheCapAndLogsItsReason) {
    answer({dead_letter("no such user")}).max_attempts(6).dead_letter("dead");
    broker().subscribe("dead", note());
    start();
    publish({"work", "a"});
    until_seen(7);
    log.wait_for(6);

    EXPECT_THAT(seen.lines(), ElementsAre("a#1", "a#2", "a#3", "a#4", "a#5", "a#6", "a"));
    EXPECT_THAT(log.lines().back(), HasSubstr("goes to dead, after attempt 6: \"no such user\""));
}

TEST_P(Anywhere, WithNoPolicyNothingIsCountedAndADeadLetterIsLoggedAsDiscarded) {
    answer({retry(), dead_letter("no such user")});
    start();
    publish({"work", "a"});
    until([this] { return !log.lines().empty(); });

    EXPECT_THAT(seen.lines(), ElementsAre("a#1", "a#1"));
    EXPECT_THAT(log.text(), HasSubstr("is given up"));
    EXPECT_EQ(stats().discarded, 1);
}

TEST_P(Anywhere, ADelayOverMaxLeaseComesBackAtOnceWithAWarning) {
    answer({retry_after(1h + 1s), ack()});
    start();
    publish({"work", "a"});
    until_seen(2);
    EXPECT_THAT(log.text(), HasSubstr("its delay of 3601 s is over max_lease, 3600 s"));
}

TEST_P(Anywhere, AMessageWithNoAnswerWithinMaxLeaseComesAgainAndTheLateAnswerIsRefused) {
    options.max_lease = 3s;
    broker().subscribe("work", tokens.handler());
    start();
    publish({"work", "a"});
    Token late = tokens.take("a");
    until([this] { return tokens.size() == 1; });

    EXPECT_TRUE(tokens.take("a").settle(ack()));
    EXPECT_THAT(error_of(late.settle(ack())).message, HasSubstr("max_lease"));
    EXPECT_EQ(stats().acked, 1);
    EXPECT_EQ(stats().refused, 1);
}

TEST_P(Anywhere, AQueuedMessageThatOutlastsMaxLeaseReachesNoHandlerUntilItComesAgain) {
    options.max_lease = 1s;
    const auto handler = [this](std::span<const Record> batch) {
        for (const Record& record : batch) seen.add(record.payload);
        return ack();
    };
    // A batch needs two deliveries, and only one message is published. Its first delivery therefore
    // stays queued until the lease runs out and Pub/Sub delivers the message again.
    broker().subscribe_batch("work", handler).batch(2, 1h);
    start();
    publish({"work", "a"});
    until([this] { return stats().acked == 1; });

    EXPECT_THAT(seen.lines(), ElementsAre("a"));
    EXPECT_EQ(stats().refused, 0);
}

TEST_P(Anywhere, NamesMayHoldAllThatPubSubAllows) {
    const std::string longest(255, 'n');
    const auto forward = [&](const Record& record, Context& context) {
        EXPECT_TRUE(context.publish(longest, std::string{record.payload}));
        return ack();
    };
    broker().subscribe("in~+%2F", forward).max_attempts(5).dead_letter("dead~+%");
    broker().subscribe(longest, note()).name("out~+%");
    start();
    publish({"in~+%2F", "a"});
    broker().publisher().submit({"in~+%2F", "b"}, {});
    until_seen(2);
    EXPECT_THAT(seen.lines(), UnorderedElementsAreArray({"a", "b"}));
}

TEST_P(Anywhere, HeadersPartitionKeyIdAndAttemptReachTheHandler) {
    const std::string bytes{"\0\xff\n", 3};
    const auto handler = [&](const Record& record, Context& context) {
        EXPECT_EQ(record.payload, bytes);
        std::string line = fmt::format("{} {}", context.id().to_string(), record.partition_key);
        for (const Header one : record.headers) line += fmt::format(" {}={}", one.name, one.value);
        seen.add(line);
        return ack();
    };
    broker().subscribe("work", handler).max_attempts(5).dead_letter("dead");
    start();
    const Headers headers{{"Zone", "é"}, {"Area", ""}, {"pubsub-delivery-attempt", "9"}};
    const Appended sent = must(broker().publisher().publish({"work", bytes, headers, "user-1"}));
    until_seen(1);

    EXPECT_EQ(seen.text(),
              fmt::format("projects/{}/work/{} user-1 Area= Zone=é pubsub-delivery-attempt=1",
                          project, sent.sequence));
}

TEST_P(Anywhere, WhatAHandlerPublishesIsSentOnlyWithItsAck) {
    broker().subscribe("work", [calls = 0](const Record& /*record*/, Context& context) mutable {
        context.publish("done", std::to_string(++calls));
        return calls < 3 ? retry() : ack();
    });
    broker().subscribe("done", note());
    start();
    publish({"work", "a"});
    until_seen(1);
    EXPECT_THAT(seen.lines(), ElementsAre("3"));
}

TEST_P(Anywhere, WorkersKeepTheOrderOfAPartition) {
    broker().subscribe("work", note()).workers(4, Ordering::per_partition);
    start();
    for (const std::string& number : numbers(40)) {
        broker().publisher().submit({"work", number, {}, "one"}, [this](const auto& result) {
            notes.add(result ? "sent" : result.error().message);
        });
    }
    until([this] { return notes.lines().size() == 40; });
    until_seen(40);

    EXPECT_EQ(seen.lines(), numbers(40));
    EXPECT_EQ(notes.lines(), Lines(40, "sent"));
}

TEST_P(Anywhere, NoMoreIsTakenWhileFlowControlIsFull) {
    options.max_outstanding_messages = 2;
    broker().subscribe("work", tokens.handler());
    start();
    publish("work", {"a", "b"});
    until([this] { return tokens.size() == 2; });
    // The emulator ignores `max_outstanding_messages`, and the client checks that limit only before
    // it opens a new streaming pull. So wait until the current pull has ended.
    pass(15s);
    publish({"work", "c"});
    pass(2s);
    EXPECT_EQ(tokens.size(), 2);

    must(tokens.take("a").settle(ack()));
    until([this] { return tokens.size() == 2; });
    EXPECT_TRUE(tokens.take("c").settle(ack()));
}

INSTANTIATE_TEST_SUITE_P(On, Anywhere, ::testing::Bool(),
                         [](const auto& where) { return where.param ? "TestApp" : "Emulator"; });

}  // namespace
}  // namespace streamfile::testing::pubsub
