#include "tests/bindings/c/c_fixture.hpp"

#include <streamfile/operations.hpp>

#include <thread>

namespace streamfile::testing::runtime {
namespace {

class CSubscription : public CTest {
protected:
    using Change = std::function<void(sf_subscribe_options&)>;

    void TearDown() override {
        EXPECT_EQ(close(), SF_OK);
        CTest::TearDown();
    }

    sf_status try_subscribe(const Change& change, const char* key = "in") {
        const auto options = options_with<sf_subscribe_options>(change);
        return sf_subscribe(store, key, "s", &options, &subscription);
    }
    void subscribe(const Change& change = [](auto&) {}) { ok(try_subscribe(change)); }
    sf_status close() { return sf_subscription_close(std::exchange(subscription, nullptr)); }

    sf_message* receive() {
        sf_message* message = nullptr;
        ok(sf_receive(subscription, 60'000, &message));
        return message;
    }
    sf_status try_receive(std::int64_t timeout_ms) {
        sf_message* message = nullptr;
        return sf_receive(subscription, timeout_ms, &message);
    }
    /// Settles a message, and returns it as `PAYLOAD#ATTEMPT`.
    static std::string settle(sf_message* message, int outcome, std::int64_t delay_ms = 0,
                              const char* reason = nullptr) {
        const std::string name = text_of(sf_message_record(message)->payload) + "#" +
                                 std::to_string(sf_message_attempt(message));
        ok(sf_settle(message, outcome, delay_ms, reason));
        return name;
    }

    sf_subscription* subscription = nullptr;
};

TEST_F(CSubscription, WhatIsPublishedLandsOnlyWithAnAckOrADrop) {
    append("in", {"a"});
    subscribe([](auto& options) { options.until = SF_UNTIL_IDLE; });
    Lines history;
    std::set<std::string> ids;
    for (const int outcome : {SF_RETRY, SF_POSTPONE, SF_RETRY_AFTER, SF_DROP}) {
        sf_message* const message = receive();
        const sf_new_record record = new_record("out", "x");
        const char* id = nullptr;
        ok(sf_publish(message, &record));
        ok(sf_message_set(message, "outcome", sf_text(std::to_string(outcome).c_str()), 0));
        ok(sf_message_id(message, &id));
        ids.insert(id);
        history.push_back(
            settle(message, outcome, outcome == SF_POSTPONE || outcome == SF_RETRY_AFTER ? 5 : 0));
    }
    EXPECT_EQ(try_receive(SF_FOREVER), SF_END);
    EXPECT_EQ(try_receive(SF_FOREVER), SF_END);
    EXPECT_THAT(history, ElementsAre("a#1", "a#2", "a#2", "a#3"));
    EXPECT_THAT(ids, ElementsAre(::testing::EndsWith("/in/1")));
    EXPECT_THAT(stored("out"), ElementsAre("x"));
    EXPECT_EQ(value("outcome"), std::to_string(SF_DROP));
}

TEST_F(CSubscription, AMessageThatIsGivenUpKeepsItsReason) {
    append("in", {"a", "b"});
    subscribe([](auto& options) {
        options.max_attempts = 2;
        options.dead_letter = "dead";
        options.backoff_initial_ms = 1;
    });
    settle(receive(), SF_DEAD_LETTER, 0, "hopeless");
    settle(receive(), SF_RETRY);
    settle(receive(), SF_RETRY, 0, "still busy");
    ok(close());
    Reader reader = must(must(Store::open(path)).read("dead"));
    EXPECT_EQ(must(reader.next()).value().headers.find("x-dead-letter-reason"), "hopeless");
    EXPECT_EQ(must(reader.next()).value().headers.find("x-dead-letter-error"), "still busy");
}

TEST_F(CSubscription, AnAckAfterARefusedPublishFailsTheAttempt) {
    append("in", {"a"});
    subscribe([](auto& options) { options.backoff_initial_ms = 1; });
    sf_message* const message = receive();
    sf_new_record record = new_record("out", "x");
    ok(sf_publish(message, &record));
    record.header_count = 1000;
    EXPECT_EQ(sf_publish(message, &record), SF_LIMIT_EXCEEDED);
    settle(message, SF_ACK);
    EXPECT_EQ(settle(receive(), SF_ACK), "a#2");
    ok(close());
    EXPECT_THAT(stored("out"), IsEmpty());
}

TEST_F(CSubscription, APauseHoldsForAProgramThatComesBackLater) {
    append_numbers(10);
    subscribe();
    const std::array out{receive(), receive(), receive()};
    Store other = must(Store::open(path));
    must(pause(other, "s"));
    std::this_thread::sleep_for(2ms);
    EXPECT_EQ(try_receive(0), SF_NONE);
    must(resume(other, "s"));
    for (sf_message* message : out) settle(message, SF_ACK);
    EXPECT_EQ(settle(receive(), SF_ACK), "4#1");
}

TEST_F(CSubscription, AnAckIsCommittedWhileTheProgramDoesSomethingElse) {
    append("in", {"a", "b"});
    subscribe();
    settle(receive(), SF_ACK);
    eventually([&] { return stored_subscription().lag == 1; });
}

TEST_F(CSubscription, ATimeoutRunsOnlyForAMessageThatWasReceived) {
    append("in", {"a", "b"});
    subscribe([](auto& options) {
        options.timeout_ms = 10;
        options.max_attempts = 1;
        options.dead_letter = "dead";
    });
    sf_message* const message = receive();
    eventually([&] { return !stored("dead").empty(); });
    EXPECT_EQ(sf_settle(message, SF_ACK, 0, nullptr), SF_TIMEOUT);
    std::this_thread::sleep_for(50ms);
    ok(close());
    EXPECT_THAT(stored("dead"), ElementsAre("a"));
}

TEST_F(CSubscription, AReceiverWaitsForARecordAndThenForTheEndOfTheStream) {
    subscribe();
    EXPECT_EQ(try_receive(0), SF_NONE);
    EXPECT_EQ(try_receive(5), SF_NONE);
    const std::jthread writer{[&] {
        append("in", {"a"});
        ok(sf_mark_end_of_stream(store));
    }};
    EXPECT_EQ(settle(receive(), SF_ACK), "a#1");
    EXPECT_EQ(try_receive(SF_FOREVER), SF_END);
}

TEST_F(CSubscription, AProgramThatNeverWaitsStillGetsItsMessages) {
    subscribe();
    append("in", {"a"});
    sf_message* message = nullptr;
    eventually([&] { return sf_receive(subscription, 0, &message) == SF_OK; });
    EXPECT_EQ(settle(message, SF_ACK), "a#1");
}

TEST_F(CSubscription, SeveralMessagesAreOutAtOnceButNotTwoOfOneLane) {
    append_numbers(4, 2);
    subscribe([](auto& options) { options.ordering = SF_ORDERING_PER_PARTITION; });
    sf_message* const first = receive();
    sf_message* const second = receive();
    EXPECT_EQ(try_receive(20), SF_NONE);
    const std::jthread other{[&] { EXPECT_EQ(settle(second, SF_ACK), "2#1"); }};
    EXPECT_EQ(settle(receive(), SF_ACK), "4#1");
    EXPECT_EQ(settle(first, SF_ACK), "1#1");
}

TEST_F(CSubscription, AValueThatHasChangedBringsTheMessageBack) {
    append("in", {"a"});
    ok(sf_set(store, "old", sf_text("x"), 0));
    subscribe();
    for (const sf_status expected : {SF_CONFLICT, SF_OK}) {
        sf_message* const message = receive();
        char* count = nullptr;
        EXPECT_EQ(sf_message_attempt(message), 1);
        EXPECT_EQ(sf_message_get(message, "count", &count, nullptr),
                  expected == SF_OK ? SF_OK : SF_NONE);
        std::free(count);
        ok(sf_message_erase(message, "old"));
        ok(sf_set(store, "count", sf_text("1"), 0));
        EXPECT_EQ(sf_settle(message, SF_ACK, 0, nullptr), expected);
        EXPECT_EQ(value("old"), expected == SF_OK ? "absent" : "x");
    }
}

TEST_F(CSubscription, AMessageOutlivesItsSubscriptionAndComesAgain) {
    append("in", {"a"});
    subscribe();
    sf_message* const message = receive();
    ok(close());
    const sf_new_record record = new_record("out", "late");
    ok(sf_publish(message, &record));
    EXPECT_EQ(text_of(sf_message_record(message)->payload), "a");
    EXPECT_EQ(sf_settle(message, SF_ACK, 0, nullptr), SF_CLOSED);
    subscribe();
    EXPECT_EQ(settle(receive(), SF_ACK), "a#1");
    EXPECT_THAT(stored("out"), IsEmpty());
}

TEST_F(CSubscription, MembersDivideTheMessagesAmongThem) {
    append_numbers(300);
    const auto options = options_with<sf_subscribe_options>([](auto& all) {
        all.flags = SF_SUBSCRIBE_SHARED;
        all.until = SF_UNTIL_IDLE;
    });
    const auto work = [&] {
        sf_store* own = nullptr;
        sf_subscription* member = nullptr;
        ok(sf_open(path.c_str(), nullptr, &own));
        ok(sf_subscribe(own, "in", "s", &options, &member));
        for (sf_message* message = nullptr; sf_receive(member, SF_FOREVER, &message) == SF_OK;) {
            seen.add(text_of(sf_message_record(message)->payload));
            settle(message, SF_ACK);
        }
        ok(sf_subscription_close(member));
        ok(sf_close(own));
    };
    {
        const std::array members{std::jthread{work}, std::jthread{work}, std::jthread{work}};
    }
    EXPECT_EQ(sorted(seen.lines()), sorted(numbers(300)));
}

TEST_F(CSubscription, TheErrorThatStopsItEndsAWait) {
    subscribe();
    const std::jthread remover{[&] { std::filesystem::remove(path); }};
    EXPECT_EQ(try_receive(SF_FOREVER), SF_NOT_FOUND);
    EXPECT_EQ(close(), SF_NOT_FOUND);
    sf_close(std::exchange(store, nullptr));
}

TEST_F(CSubscription, ANullOrOutOfRangeArgumentIsAnError) {
    const sf_new_record record = new_record("k", "x");
    EXPECT_THAT(
        (std::vector{try_subscribe([](auto& options) { options.flags = 16; }),
                     try_subscribe([](auto& options) { options.until = 3; }),
                     try_subscribe([](auto& options) { options.ordering = 3; }),
                     try_subscribe([](auto& options) { options.start_value = 3; }),
                     try_subscribe([](auto& options) { options.timeout_ms = -1; }),
                     try_subscribe([](auto& options) { options.rate_limit_count = 1; }),
                     try_subscribe([](auto& options) { options.dead_letter = "dead"; }),
                     try_subscribe([](auto&) {}, "no key"), try_subscribe([](auto&) {}, nullptr),
                     sf_subscribe(store, "in", nullptr, nullptr, &subscription),
                     sf_subscribe(nullptr, "in", "s", nullptr, &subscription),
                     sf_subscribe(store, "in", "s", nullptr, nullptr), try_receive(0)}),
        ::testing::Each(SF_INVALID_ARGUMENT));

    append("in", {"a"});
    subscribe();
    sf_message* const message = receive();
    const char* id = nullptr;
    char* text = nullptr;
    // clang-format off
    EXPECT_THAT((std::vector{
        try_receive(-2), sf_receive(subscription, 0, nullptr),
        sf_message_id(nullptr, &id), sf_message_id(message, nullptr),
        sf_publish(nullptr, &record), sf_publish(message, nullptr),
        sf_message_set(nullptr, "a", {}, 0), sf_message_set(message, nullptr, {}, 0),
        sf_message_erase(nullptr, "a"), sf_message_erase(message, nullptr),
        sf_message_get(nullptr, "a", &text, nullptr), sf_message_get(message, "a", nullptr, nullptr),
        sf_settle(nullptr, SF_ACK, 0, nullptr), sf_settle(message, 0, 0, nullptr),
        sf_settle(message, 7, 0, nullptr), sf_settle(message, SF_ACK, 1, nullptr),
        sf_settle(message, SF_RETRY_AFTER, -1, nullptr)}),
        ::testing::Each(SF_INVALID_ARGUMENT));
    // clang-format on
    EXPECT_EQ(sf_message_record(nullptr), nullptr);
    EXPECT_EQ(sf_message_attempt(nullptr), 0);
    EXPECT_EQ(settle(message, SF_ACK), "a#1");
}

}  // namespace
}  // namespace streamfile::testing::runtime
