// Tests of the Pub/Sub broker that need no server.

#include "runtime/pubsub/broker/response.hpp"
#include "tests/runtime/pubsub/pubsub_test.hpp"

namespace streamfile::testing::pubsub {
namespace {

TEST(Responses, EachSettlementHasItsAnswerAtEachCount) {
    using detail::pubsub::Answer;
    using detail::pubsub::Response;
    using enum detail::Settlement::Action;
    using enum Response::Concern;
    struct Row {
        detail::Settlement settlement;
        std::uint32_t delivery_count;
        std::optional<std::uint32_t> cap;
        Response response;
    };
    const std::vector<Row> rows{
        {{ack}, 0, {}, {ack, Answer::ack}},
        {{ack}, 5, 5, {ack, Answer::ack}},
        {{drop}, 0, {}, {drop, Answer::ack}},
        {{drop}, 0, 5, {drop, Answer::ack}},
        {{drop}, 4, 5, {drop, Answer::ack}},
        {{drop}, 5, 5, {dead_letter, Answer::nack}},
        {{drop}, 6, 5, {dead_letter, Answer::nack, 1s, not_forwarded}},
        {{retry}, 0, {}, {retry, Answer::nack}},
        {{.action = retry, .delay = 1h}, 4, 5, {retry, Answer::nack, 1h}},
        {{.action = retry, .delay = 1h + 1ns}, 4, 5, {retry, Answer::nack, 0s, cannot_wait}},
        {{.action = retry, .delay = 30s}, 5, 5, {dead_letter, Answer::nack}},
        {{dead_letter}, 0, 5, {retry, Answer::nack, 1s, not_forwarded}},
        {{dead_letter}, 1, 5, {retry, Answer::nack}},
        {{dead_letter}, 5, 5, {dead_letter, Answer::nack}},
        {{dead_letter}, 6, 5, {dead_letter, Answer::nack, 1s, not_forwarded}},
        {{discard}, 0, {}, {discard, Answer::ack}},
        // In the next row the delivery count is 1, but the policy's cap on deliveries is unknown,
        // as when the app may not read the dead-letter policy. Pub/Sub counts deliveries only under
        // a dead-letter policy, so the count shows that there is one.
        {{discard}, 1, {}, {retry, Answer::nack}},
        {{discard}, 5, 5, {dead_letter, Answer::nack}},
        {{abandon}, 5, 5, {abandon, Answer::nack}},
        {{stop}, 1, 5, {stop, Answer::nack}},
    };
    for (const Row& row : rows) {
        EXPECT_EQ(respond(row.settlement, row.delivery_count,
                          detail::pubsub::ResponseLimits{row.cap, 1h}),
                  row.response)
            << "row " << &row - rows.data();
    }
}

class Rules : public PubSubTest {
protected:
    Rules() : PubSubTest(true) {}

    std::string start_error(const std::function<void(Subscription&)>& set,
                            const std::string& topic = "work") {
        App other = make_app();
        set(other.broker(PubSubBroker{project, options}).subscribe(topic, note()));
        return error_of(TestApp::start(other)).message;
    }
    std::string start_error() {
        return start_error([](Subscription& /*as_it_is*/) {});
    }
    std::string publish_error(const NewRecord& record) {
        return error_of(broker().publisher().publish(record)).message;
    }
};

TEST_F(Rules, SettingsThatPubSubCannotKeepFailTheStartWithTheReason) {
    EXPECT_EQ(start_error([](auto& one) { one.max_attempts(4).dead_letter("dead"); }),
              "subscription app.work: max_attempts is 4, and Pub/Sub allows 5 to 100");
    EXPECT_THAT(start_error([](auto& one) { one.max_attempts(101).dead_letter("dead"); }),
                HasSubstr("5 to 100"));
    EXPECT_THAT(start_error([](auto& one) { one.max_attempts(100).dead_letter("dead"); }),
                HasSubstr("there was no error"));
    EXPECT_THAT(start_error([](auto& one) { one.max_attempts(5); }), HasSubstr("add dead_letter"));
    EXPECT_THAT(start_error([](auto& one) { one.dead_letter("dead"); }),
                HasSubstr("add max_attempts"));
    EXPECT_THAT(start_error([](auto& one) { one.max_attempts(5).dead_letter("google"); }),
                HasSubstr("dead-letter topic \"google\" is not valid"));
    EXPECT_THAT(start_error([](auto& one) { one.name("1st"); }), HasSubstr("name \"1st\" is not"));
    EXPECT_THAT(start_error([](auto& /*one*/) {}, "in"), HasSubstr("topic \"in\" is not valid"));
    EXPECT_THAT(start_error([](auto& one) { one.out_retry("again"); }), HasSubstr("out_retry"));
    EXPECT_THAT(start_error([](auto& one) { one.start_at(Position::end()); }),
                HasSubstr("start_at"));
}

TEST_F(Rules, BadOptionsFailTheStart) {
    options = {.lease_extension = 9s};
    EXPECT_THAT(start_error(), HasSubstr("lease_extension must be from 10 to 600"));
    options = {.max_outstanding_messages = 0};
    EXPECT_THAT(start_error(), HasSubstr("max_outstanding_messages"));
    options = {.max_lease = std::chrono::seconds::max()};
    EXPECT_THAT(start_error(), HasSubstr("max_lease"));
    options = {.timeout = 0s};
    EXPECT_THAT(start_error(), HasSubstr("timeout"));
    options = {};
    project = "projects/shop\r";
    EXPECT_THAT(start_error(), HasSubstr("\"projects/shop\\x0d\" is not a project's id"));
    project = "example.com:shop";
    EXPECT_THAT(start_error(), HasSubstr("there was no error"));
}

TEST_F(Rules, WhatPubSubCannotCarryIsRefusedWhole) {
    start();
    const auto with = [this](const Headers& headers) {
        return publish_error({"out", "x", headers});
    };
    EXPECT_THAT(with({{"a", "\xff"}}), HasSubstr("the value of header \"a\" is not UTF-8"));
    EXPECT_THAT(with({{"a", std::string(1025, 'v')}}), HasSubstr("limit is 1024"));
    EXPECT_THAT(with({{std::string(257, 'n'), "v"}}), HasSubstr("limit is 256"));
    EXPECT_THAT(with({{"a", "1"}, {"a", "2"}}), HasSubstr("twice"));
    EXPECT_THAT(with({{"google", "1"}}), HasSubstr("start with goog"));
    Headers many;
    for (const std::string& name : numbers(101)) many.add(name, "");
    EXPECT_THAT(with(many), HasSubstr("101 headers"));
    EXPECT_THAT(publish_error({"out", ""}), HasSubstr("no empty message"));
    EXPECT_THAT(publish_error({"out", std::string(10'000'001, 'x')}), HasSubstr("10000000"));
    EXPECT_THAT(publish_error({"out", "x", {}, "\xc3"}), HasSubstr("partition key is not UTF-8"));
    EXPECT_THAT(publish_error({"out", "x", {}, {}, Timestamp{}}), HasSubstr("timestamp"));
    EXPECT_THAT(must(test->published("out")), IsEmpty());
}

TEST_F(Rules, AHeaderCannotStartWithGoogInAnyCase) {
    start();
    EXPECT_THAT(publish_error({"out", "x", Headers{{"Google-Id", "1"}}}), HasSubstr("with goog"));
    EXPECT_THAT(publish_error({"out", "x", Headers{{"GOOG", "1"}}}), HasSubstr("with goog"));
    EXPECT_TRUE(broker().publisher().publish({"out", "x", Headers{{"Goo", "1"}}}));
}

TEST_F(Rules, ANameIsCheckedByTheRulesOfItsOwnBroker) {
    EXPECT_THAT(start_error([](auto& /*one*/) {}, "a/b"), HasSubstr("~ + %"));
    EXPECT_THAT(start_error([](auto& one) { one.name("a b"); }), HasSubstr("~ + %"));
    const Publisher file = app.broker(FileBroker{"unused.ss"}).publisher();
    broker().subscribe("a+b", [&](const Record& /*record*/, Context& context) {
        seen.add(error_of(context.publish_to(file, {"a+b", "x"})).message);
        return retry_after(1min);
    });
    start();
    must(test->publish(broker(), {"a+b", "x"}));

    EXPECT_THAT(seen.lines(), ElementsAre(HasSubstr("key \"a+b\" is not valid")));
    EXPECT_THAT(error_of(file.publish({"a+b", "x"})).message, HasSubstr("is not valid"));
    EXPECT_THAT(publish_error({"projects/other/topics/out", "x"}), HasSubstr("~ + %"));
    EXPECT_EQ(error_of(broker().publisher().publish({std::string(256, 'n'), "x"})).code,
              ErrorCode::limit_exceeded);
}

TEST_F(Rules, ATestMayStartWithRecordsOnATopicThatAFileCouldNotName) {
    broker().subscribe("a+b", note());
    test = must(TestApp::start(app, {.records = {{.key = "a+b", .payload = "x"}}}));
    EXPECT_THAT(seen.lines(), ElementsAre("x"));
}

TEST_F(Rules, AHandlerWhosePublishCannotBeCarriedSendsNoneOfItAndIsRetried) {
    broker().subscribe("work", [](const Record& /*record*/, Context& context) {
        context.publish("out", "fine");
        context.publish("out", "");
        return ack();
    });
    start();
    must(test->publish("work", "a"));

    EXPECT_THAT(must(test->published("out")), IsEmpty());
    EXPECT_EQ(stats().waiting_retries, 1);
    EXPECT_THAT(log.text(), HasSubstr("no empty message"));
}

TEST_F(Rules, OnThePausedClockADelayIsExactAndNoCopyIsPublished) {
    broker()
        .subscribe("work", [](const Record& /*record*/) { return retry_after(30s); })
        .max_attempts(5)
        .dead_letter("dead");
    start();
    must(test->publish("work", "a"));
    must(test->advance(1h));

    std::vector<std::chrono::nanoseconds> times;
    for (const TestDelivery& delivery : test->deliveries("work")) times.push_back(delivery.elapsed);
    EXPECT_THAT(times, ElementsAre(0s, 30s, 60s, 90s, 120s));
    EXPECT_THAT(must(test->published("work")), SizeIs(1));
    EXPECT_THAT(must(test->published("dead")), SizeIs(1));
}

}  // namespace
}  // namespace streamfile::testing::pubsub
