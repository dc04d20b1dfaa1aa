// Tests of behaviour that only a real server shows, run against the emulator.

#include "tests/runtime/pubsub/pubsub_test.hpp"
#include "tests/runtime/pubsub/relay.hpp"

#include <poll.h>
#include <thread>

namespace streamfile::testing::pubsub {
namespace {

using Emulator = PubSubTest;

TEST_F(Emulator, AMissingSubscriptionFailsTheStartUnlessItMayBeCreated) {
    options.create_with_topic = false;
    broker().subscribe("work", note());
    const Error error = error_of(try_start());
    EXPECT_EQ(error.code, ErrorCode::not_found);
    EXPECT_THAT(error.message, HasSubstr("create_with_topic"));
}

TEST_F(Emulator, NothingIsCreatedIfAnySubscriptionHasBadSettings) {
    broker().subscribe("work", note());
    broker().subscribe("more", note()).max_attempts(3).dead_letter("dead");
    EXPECT_THAT(error_of(try_start()).message, HasSubstr("5 to 100"));
    EXPECT_THAT(call("GET", "topics"), IsEmpty());
}

TEST_F(Emulator, ThePolicyIsWrittenOntoAnExistingSubscriptionAndTheRestOfItStays) {
    options.create_with_topic = false;
    create("dead", "review");
    create("work", "mine", {{"ackDeadlineSeconds", 45}});
    broker().subscribe("work", note()).name("mine").max_attempts(7).dead_letter("dead");
    start();

    const Json found = call("GET", "subscriptions/mine");
    EXPECT_EQ(found["deadLetterPolicy"],
              (Json{{"deadLetterTopic", topic_path("dead")}, {"maxDeliveryAttempts", 7}}));
    EXPECT_EQ(found["ackDeadlineSeconds"], 45);
    EXPECT_THAT(log.lines(), IsEmpty());
}

TEST_F(Emulator, APolicyThatOthersHaveSetIsKeptAndFollowed) {
    create("dead", "review");
    create("work", "mine",
           {{"deadLetterPolicy",
             {{"deadLetterTopic", topic_path("dead")}, {"maxDeliveryAttempts", 5}}}});
    broker()
        .subscribe("work", [](const Record& /*any*/) { return dead_letter("no"); })
        .name("mine");
    broker().subscribe("dead", note()).name("review");
    start();
    publish({"work", "a"});
    until_seen(1);
    until([this] { return stats().dead_lettered == 1; });
    EXPECT_EQ(stats().discarded, 0);
}

TEST_F(Emulator, ADeadLetterTopicThatNobodyReadsIsWarnedOf) {
    broker().subscribe("work", note()).max_attempts(5).dead_letter("dead");
    start();
    EXPECT_THAT(log.text(), HasSubstr("\"dead\" has no subscription"));
}

TEST_F(Emulator, ASubscriptionOfAnotherTopicIsRefused) {
    create("other", "mine");
    broker().subscribe("work", note()).name("mine");
    EXPECT_THAT(error_of(try_start()).message, HasSubstr("it reads topic \"other\", not \"work\""));
}

TEST_F(Emulator, OrderIsNotPromisedOnASubscriptionThatLacksIt) {
    create("work", "mine");
    broker().subscribe("work", note()).name("mine").workers(2, Ordering::per_partition);
    EXPECT_THAT(error_of(try_start()).message, HasSubstr("without message ordering"));
}

TEST_F(Emulator, APublishToAMissingTopicFailsAndItsPartitionWorksAfterwards) {
    start();
    EXPECT_EQ(error_of(broker().publisher().publish({"late", "a", {}, "one"})).code,
              ErrorCode::not_found);
    create("late", "reader");
    EXPECT_TRUE(broker().publisher().publish({"late", "a", {}, "one"}));
}

TEST_F(Emulator, TheLargestMessageArrives) {
    broker().subscribe("work", note());
    start();
    const std::string payload(10'000'000, 'x');
    publish({"work", payload});
    seen.wait_for(1);
    EXPECT_TRUE(seen.text() == payload);
}

TEST_F(Emulator, ExactlyOnceAnAnswerIsConfirmedOrRefusedWithItsReason) {
    create("work", "once", {{"enableExactlyOnceDelivery", true}});
    broker().subscribe("work", tokens.handler()).name("once");
    start();
    publish("work", {"a", "b"});
    must(tokens.take("a").settle(retry()));
    must(tokens.take("a").settle(ack()));

    Token orphan = tokens.take("b");
    call("DELETE", "subscriptions/once");
    const Error error = error_of(orphan.settle(ack()));
    EXPECT_THAT(error.message, HasSubstr("cannot ack: NOT_FOUND"));
    EXPECT_THAT(log.text(), HasSubstr("was not taken: " + error.message));
    EXPECT_EQ(stats().acked, 1);
    EXPECT_EQ(stats().refused, 1);
}

TEST_F(Emulator, WhatIsSentPastTheLimitOfFlowControlKeepsItsLease) {
    options.max_outstanding_messages = 1;
    broker().subscribe("work", tokens.handler()).max_attempts(5).dead_letter("dead");
    start();
    publish({"work", "a"});
    Token first = tokens.take("a");
    publish({"work", "b"});
    pass(15s);
    must(first.settle(ack()));

    Token second = tokens.take("b");
    EXPECT_EQ(second.context().attempt(), 1);
    must(second.settle(ack()));
    pass(2s);
    EXPECT_EQ(tokens.size(), 0);
}

TEST_F(Emulator, AStopGivesBackWhatWasNotAnsweredAndAHeldMessageReturnsByItself) {
    broker().subscribe("work", [this](const Record& record, Context& context) {
        return record.payload == "held" ? retry_after(50min) : tokens.handler()(record, context);
    });
    start();
    publish("work", {"held", "kept", "done"});
    must(tokens.take("done").settle(ack()));
    Token kept = tokens.take("kept");
    until([this] { return stats().waiting_retries == 1; });
    must(app.stop());
    EXPECT_EQ(error_of(kept.settle(ack())).code, ErrorCode::closed);

    App next = make_app();
    next.broker(PubSubBroker{project, options}).subscribe("work", note());
    must(next.start());
    until_seen(2);
    pass(2s);
    EXPECT_THAT(seen.lines(), UnorderedElementsAreArray({"kept", "held"}));
}

TEST_F(Emulator, APolledAppRunsHandlersOnItsOwnThread) {
    const auto handler = [this, host = std::this_thread::get_id()](const Record& /*record*/) {
        seen.add(std::this_thread::get_id() == host ? "here" : "elsewhere");
        return seen.lines().size() < 2 ? retry_after(200ms) : ack();
    };
    broker().subscribe("work", handler);
    pollfd ready{must(app.start_polled()), POLLIN, 0};
    publish({"work", "a"});
    while (stats().acked == 0) {
        ASSERT_EQ(poll(&ready, 1, 60'000), 1);
        must(app.poll());
    }
    EXPECT_THAT(seen.lines(), ElementsAre("here", "here"));
}

/// A subscription with ordering and exactly-once delivery. The messages `a`, `b` and `c` share an
/// ordering key, and are published before the app starts so that they arrive together.
class InOrder : public PubSubTest {
protected:
    InOrder() {
        // Pub/Sub accepts a partition's acks only in order. With this timeout, an ack that is sent
        // out of order is tried again for so long that the test fails.
        options.timeout = 1h;
        create("work", "app.work",
               {{"enableExactlyOnceDelivery", true}, {"enableMessageOrdering", true}});
        Json messages;
        for (const char* const base64 : {"YQ==", "Yg==", "Yw=="}) {
            messages.push_back({{"data", base64}, {"orderingKey", "one"}});
        }
        call("POST", "topics/work:publish", {{"messages", messages}});
    }

    /// Returns a handler that notes each payload. It answers `a` with `outcome` the first `times`
    /// times, and acks everything else.
    std::function<Outcome(const Record&)> fail_a(const Outcome& outcome, std::ptrdiff_t times = 1) {
        return [this, outcome, times](const Record& record) {
            seen.add(record.payload);
            const bool fails =
                record.payload == "a" && std::ranges::count(seen.lines(), "a") <= times;
            return fails ? outcome : ack();
        };
    }
    void until_acked(std::uint64_t count) {
        until([&] { return stats().acked == count; });
    }
};

TEST_F(InOrder, APartitionWaitsBehindADelayedRetryAndThenGoesOn) {
    broker().subscribe("work", fail_a(retry_after(300ms)));
    start();
    until_acked(3);
    EXPECT_THAT(seen.lines(), ElementsAre("a", "a", "b", "c"));
    EXPECT_THAT(log.lines(), IsEmpty());
}

TEST_F(InOrder, WhatIsQueuedForWorkersDoesNotOvertakeARetry) {
    broker()
        .subscribe("work",
                   [this, handler = fail_a(retry())](const Record& record) {
                       if (seen.lines().empty()) until([this] { return stats().in_flight == 3; });
                       return handler(record);
                   })
        .workers(2, Ordering::per_partition);
    start();
    until_acked(3);
    EXPECT_THAT(seen.lines(), ElementsAre("a", "a", "b", "c"));
    EXPECT_THAT(log.lines(), IsEmpty());
}

TEST_F(InOrder, AnAckBehindADelayedRetryIsRefusedAtOnceAndOtherPartitionsGoOn) {
    broker()
        .subscribe_batch(
            "work",
            [](std::span<const Record> batch) {
                std::vector<Outcome> outcomes;
                for (const Record& record : batch) {
                    outcomes.push_back(record.payload == "a" ? retry_after(50min) : ack());
                }
                return outcomes;
            })
        .batch(3, 1h);
    start();
    until([this] { return stats().refused == 2; });
    publish("work", {"x", "y", "z"});
    until_acked(3);
    EXPECT_THAT(log.text(), HasSubstr("an earlier message of its partition"));
    EXPECT_EQ(stats().waiting_retries, 1);
    EXPECT_EQ(stats().lag, 2);
}

TEST_F(InOrder, ADeadLetterDoesNotTakeTheRestOfItsPartitionWithIt) {
    broker().subscribe("work", fail_a(retry_after(10ms), 5)).max_attempts(5).dead_letter("dead");
    start();
    until_acked(2);
    EXPECT_THAT(seen.lines(), ElementsAre("a", "a", "a", "a", "a", "b", "c"));
    // Check the app's count of dead letters and not the dead-letter topic, because the emulator
    // does not forward dead letters from an ordered subscription.
    EXPECT_EQ(stats().dead_lettered, 1);
}

/// The app reaches the emulator through a relay that the test can cut. PUBSUB_EMULATOR_HOST is
/// unset, since it would override the relay's address in the options.
class Outage : public PubSubTest {
protected:
    Outage() { unsetenv("PUBSUB_EMULATOR_HOST"); }
    void TearDown() override {
        // Ignore the result. `stop` fails in the tests that make the start fail, and they check
        // that error themselves.
        (void)app.stop();
        setenv("PUBSUB_EMULATOR_HOST", direct.c_str(), 1);
    }

    PubSubBroker& relayed_broker() {
        options.emulator = relay.address();
        PubSubBroker& made = broker();
        options.emulator = direct;
        return made;
    }
    void until_state(SubscriptionState state) {
        until([&] { return stats().state == state; });
    }

    std::string direct = options.emulator;
    Relay relay{direct};
};

TEST_F(Outage, AStartFailsAfterTheTimeout) {
    options.timeout = 1s;
    relayed_broker().subscribe("work", note());
    relay.set_cut(true);
    EXPECT_THAT(error_of(try_start()).message, HasSubstr("cannot create " + topic_path("work")));
}

TEST_F(Outage, APublishHasAnUnknownOutcome) {
    options.timeout = 1s;
    relayed_broker();
    start();
    relay.set_cut(true);
    EXPECT_EQ(error_of(broker().publisher().publish("work", "a")).code, ErrorCode::outcome_unknown);
}

TEST_F(Outage, ASubscriptionPausesAndThenGoesOnWithTheAckThatWaited) {
    relayed_broker().subscribe("work", tokens.handler());
    start();
    publish({"work", "a"});
    Token token = tokens.take("a");
    relay.set_cut(true);
    until_state(SubscriptionState::paused);
    EXPECT_THAT(error_of(app.health()).message, HasSubstr("cannot pull"));
    must(token.settle(ack()));

    relay.set_cut(false);
    until_state(SubscriptionState::running);
    publish({"work", "b"});
    must(tokens.take("b").settle(ack()));
    pass(12s);
    EXPECT_EQ(tokens.size(), 0);
}

TEST_F(Outage, ExactlyOnceAnAckThatIsNeverConfirmedIsNotCountedAndComesAgain) {
    options.timeout = 5s;
    create("work", "once", {{"enableExactlyOnceDelivery", true}});
    relayed_broker().subscribe("work", tokens.handler()).name("once");
    start();
    publish({"work", "a"});
    Token token = tokens.take("a");
    relay.set_cut(true);
    until_state(SubscriptionState::paused);
    EXPECT_EQ(error_of(token.settle(ack())).code, ErrorCode::outcome_unknown);
    EXPECT_EQ(stats().acked, 0);

    relay.set_cut(false);
    EXPECT_TRUE(tokens.take("a").settle(ack()));
}

TEST_F(Outage, ExactlyOnceEachOfManyLateAcksIsRefusedWithItsReason) {
    constexpr std::size_t count = 900;
    create("work", "once", {{"enableExactlyOnceDelivery", true}});
    std::atomic<bool> may_answer{false};
    const auto handler = [&](std::span<const Record> batch) {
        seen.add(std::to_string(batch.size()));
        may_answer.wait(false);
        return ack();
    };
    relayed_broker().subscribe_batch("work", handler).name("once").batch(count, 1h);
    start();
    for (const std::string& number : numbers(count))
        broker().publisher().submit("work", number, {});
    seen.wait_for(1);
    relay.set_cut(true);
    pass(12s);
    relay.set_cut(false);
    until_state(SubscriptionState::running);
    may_answer = true;
    may_answer.notify_all();

    until([this] { return stats().refused >= count; });
    EXPECT_THAT(log.text(), HasSubstr("PERMANENT_FAILURE_INVALID_ACK_ID"));
    must(app.stop());
}

TEST_F(Outage, ExactlyOnceAStopDoesNotWaitForItsNacksToBeConfirmed) {
    options.timeout = 24h;
    create("work", "once", {{"enableExactlyOnceDelivery", true}});
    relayed_broker().subscribe("work", tokens.handler()).name("once");
    start();
    publish({"work", "a"});
    const Token token = tokens.take("a");
    relay.set_cut(true);
    until_state(SubscriptionState::paused);
    must(app.stop());
    EXPECT_THAT(log.text(), HasSubstr("1 answered message(s) may be delivered again"));
}

}  // namespace
}  // namespace streamfile::testing::pubsub
