#include "tests/support/runtime_fixture.hpp"
#include "tests/support/token_threads.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <future>

namespace streamfile::testing::runtime {
namespace {

using Deferring = PausedTest;
using DeferringToThreads = FileTest;

TEST_F(Deferring, IsBoundedInMessagesAndInBytes) {
    file.subscribe("in", tokens.handler()).max_in_flight(3, 1000);
    publish("in", {"a", "b", "c", std::string(1000, 'd'), "e"});
    EXPECT_EQ(stats().in_flight, 3);
    must(tokens.take("a").settle(ack()));
    must(tokens.take("b").settle(ack()));
    must(test->settle());
    EXPECT_EQ(stats().in_flight, 2);
    EXPECT_EQ(stats().lag, 3);
}

TEST_F(Deferring, HoldsUpItsOwnPartitionAlone) {
    file.subscribe("in", tokens.handler()).workers(4, Ordering::per_partition);
    start();
    for (const std::string payload : {"a1", "a2", "b1", "a3"}) {
        must(test->publish("in", payload, {.partition_key = payload.substr(0, 1)}));
    }
    EXPECT_EQ(tokens.size(), 2);
    must(tokens.take("a1").settle(ack()));
    must(test->settle());
    EXPECT_EQ(tokens.size(), 2);
    EXPECT_TRUE(tokens.take("a2").settle(ack()));
}

TEST_F(Deferring, AndThenThrowingIsLoggedAndCounted) {
    file.subscribe("in", [](const Record& /*record*/, Context& context) {
        if (context.attempt() > 1) return ack();
        const Token token = context.defer();
        throw std::runtime_error{"no connection"};
    });
    publish("in", {"a"});
    EXPECT_THAT(test->outcomes("in"), ElementsAre(retry(), ack()));
    EXPECT_THAT(log.text(), HasSubstr("no connection"));
    EXPECT_EQ(stats().exceptions, 1);
}

TEST_F(Deferring, ASeekSkipsNoEarlierMessageThatWaitsForItsPartition) {
    file.subscribe("in", tokens.handler()).replay().workers(2, Ordering::per_partition);
    TestAppOptions options;
    for (const std::string_view payload : {"a1", "a2", "b1", "a3"}) {
        options.records.push_back(
            {"in", std::string{payload}, {}, std::string{payload.substr(0, 1)}});
    }
    test = must(TestApp::start(app, options));
    Token seeker = tokens.take("b1");
    seeker.context().seek(Position::end());
    must(seeker.settle(ack()));
    for (const char* payload : {"a1", "a2"}) {
        must(test->settle());
        ASSERT_EQ(tokens.size(), 1) << payload;
        must(tokens.take(payload).settle(ack()));
    }
    must(test->settle());
    EXPECT_EQ(stats().state, SubscriptionState::ended);
}

TEST_F(Deferring, LeavesTheHandlerItsViewsAndMayBeSettledOnAnotherThread) {
    std::future<void> work;
    file.subscribe("in", [&](const Record& record, Context& context) {
        work = std::async(std::launch::async, [token = context.defer()]() mutable {
            must(token.context().publish("out", token.context().record().payload));
            must(token.settle(ack()));
            EXPECT_FALSE(token.settle(ack()));
        });
        EXPECT_FALSE(context.defer());
        EXPECT_FALSE(context.publish("out", "too late"));
        seen.add(record.payload);
        return retry();
    });
    publish("in", {"a"});
    must(test->settle_until([&] { return stats().acked == 1; }, 60s));
    work.get();
    EXPECT_THAT(seen.lines(), ElementsAre("a"));
    EXPECT_THAT(published("out"), ElementsAre("a"));
    EXPECT_THAT(test->outcomes("in"), ElementsAre(ack()));
}

TEST_F(DeferringToThreads, SettlesEachMessageOnceThroughRetriesAndDeadLetters) {
    append_numbers(600);
    TokenThreads threads{[](Token token) {
        Context& context = token.context();
        const std::string payload{context.record().payload};
        must(context.publish("out", payload));
        // Destroying a token that is not settled is a retry.
        if (context.attempt() == 1 && std::stoi(payload) % 3 == 0) return;
        must(token.settle(std::stoi(payload) % 10 == 0 ? retry_after(1ms) : ack()));
    }};
    must(run_until_idle([&](FileBroker& file) {
        file.subscribe("in", threads.handler())
            .workers(3)
            .max_in_flight(32)
            .max_attempts(3)
            .dead_letter("dead");
    }));

    Lines acked;
    Lines given_up;
    for (const std::string& payload : numbers(600)) {
        (payload.ends_with('0') ? given_up : acked).push_back(payload);
    }
    EXPECT_EQ(sorted(stored("out")), sorted(acked));
    EXPECT_EQ(sorted(stored("dead")), sorted(given_up));
}

TEST_F(DeferringToThreads, KeepsTheOrderOfEachPartition) {
    constexpr std::size_t partitions = 5;
    append_numbers(1000, partitions);
    // These have no lock, so the thread sanitizer reports a race if two tokens of one partition are
    // handled at the same time.
    std::array<std::vector<Sequence>, partitions> sequences;
    TokenThreads threads{[&](Token token) {
        const Sequence sequence = token.context().record().sequence;
        sequences[sequence % partitions].push_back(sequence);
        must(token.settle(ack()));
    }};
    must(run_until_idle([&](FileBroker& file) {
        file.subscribe("in", threads.handler()).workers(3, Ordering::per_partition);
    }));
    for (const std::vector<Sequence>& of_partition : sequences) {
        EXPECT_THAT(of_partition, SizeIs(1000 / partitions));
        EXPECT_TRUE(std::ranges::is_sorted(of_partition));
    }
}

TEST_F(DeferringToThreads, LosesAndRepeatsNoEffectWhenStopsDoNotWaitForTokens) {
    append_numbers(1000);
    std::atomic<std::size_t> settled = 0;
    TokenThreads threads{[&](Token token) {
        (void)token.context().publish("out", token.context().record().payload);
        const Result<void> result = token.settle(ack());
        EXPECT_TRUE(result || result.error().code == ErrorCode::closed);
        ++settled;
    }};
    const auto subscribe = [&](FileBroker& file) {
        file.subscribe("in", threads.handler()).workers(3).max_in_flight(32);
    };
    for (std::size_t stop_at = 50; stop_at <= 250; stop_at += 50) {
        App app = make_app(0ms);
        subscribe(app.broker(FileBroker{path}));
        must(app.start());
        eventually([&] { return settled >= stop_at; });
    }
    must(run_until_idle(subscribe));
    EXPECT_EQ(sorted(stored("out")), sorted(numbers(1000)));
}

}  // namespace
}  // namespace streamfile::testing::runtime
