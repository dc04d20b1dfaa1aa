#include "tests/support/runtime_fixture.hpp"

#include <fmt/format.h>
#include <atomic>
#include <future>
#include <latch>
#include <thread>

namespace streamfile::testing::runtime {
namespace {

using Batches = PausedTest;
using Deferring = PausedTest;
using Workers = FileTest;

std::string joined(std::span<const Record> records) {
    std::string text;
    for (const Record& record : records) text += record.payload;
    return text;
}

TEST_F(Batches, GoWhenFullOrWhenTheFirstHasWaited) {
    const auto handler = [&](std::span<const Record> records) {
        seen.add(joined(records));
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

TEST_F(Workers, OneDeliversInOrder) {
    append_numbers(20'000);
    must(run_until_idle([&](FileBroker& file) { file.subscribe("in", note()); }));
    EXPECT_EQ(seen.lines(), numbers(20'000));
}

TEST_F(Workers, RunAtTheSameTime) {
    std::latch all_inside{8};
    App app = make_app();
    const auto handler = [&](const Record& record) {
        all_inside.arrive_and_wait();
        return note()(record);
    };
    app.broker(FileBroker{path}).subscribe("in", handler).workers(8);
    must(app.start());
    append_numbers(8);
    seen.wait_for(8);
    EXPECT_THAT(seen.lines(), ::testing::UnorderedElementsAreArray(numbers(8)));
}

TEST_F(Workers, KeepOrderWithinAPartitionAlsoInBatches) {
    constexpr std::size_t partitions = 7;
    append_numbers(5000, partitions);
    for (const std::size_t size : {1, 5}) {
        std::array<std::atomic<Sequence>, partitions> last{};
        std::atomic<std::size_t> in_order = 0;
        const auto handler = [&](std::span<const Record> records) {
            std::this_thread::yield();
            for (const Record& record : records) {
                const Sequence before =
                    last[record.sequence % partitions].exchange(record.sequence);
                if (before == 0 || before + partitions == record.sequence) ++in_order;
            }
            return ack();
        };
        must(run_until_idle([&](FileBroker& file) {
            file.subscribe_batch("in", handler)
                .name(std::to_string(size))
                .batch(size)
                .workers(4, Ordering::per_partition);
        }));
        EXPECT_EQ(in_order, 5000);
    }
}

TEST_F(Workers, AnAckIsCommittedWhileTheNextHandlerStillRuns) {
    append("in", {"quick", "slow"});
    const auto handler = [&](const Record& record) {
        if (record.payload == "slow") eventually([&] { return stored_subscription().lag == 1; });
        return note()(record);
    };
    must(run_until_idle([&](FileBroker& file) { file.subscribe("in", handler); }));
    EXPECT_THAT(seen.lines(), ElementsAre("quick", "slow"));
}

TEST_F(Workers, OneSlowMessageDoesNotBringBackThoseBehindIt) {
    append_numbers(3000);
    Token outliving;
    {
        App app = make_app(0ms);
        const auto handler = [&](const Record& record, Context& context) {
            if (record.sequence == 2) outliving = context.defer();
            return ack();
        };
        app.broker(FileBroker{path}).subscribe("in", handler).workers(3);
        must(app.start());
        eventually([&] { return app.stats().at(0).acked == 2999; });
    }
    EXPECT_THAT(log.text(), ::testing::AnyOf(HasSubstr("1 token(s)"), HasSubstr("outlasted")));
    EXPECT_EQ(outliving.context().record().payload, "2");
    EXPECT_EQ(outliving.context().id().sequence, 2);

    must(run_until_idle([&](FileBroker& file) { file.subscribe("in", note()); }));
    EXPECT_THAT(seen.lines(), ElementsAre("2"));
    EXPECT_EQ(error_of(outliving.settle(ack())).code, ErrorCode::closed);
}

TEST_F(Workers, ShutdownWaitsForTokensAndOneThatIsDroppedCostsNoAttempt) {
    append("in", {"settled", "dropped"});
    Tokens tokens;
    App app = make_app();
    app.broker(FileBroker{path}).subscribe("in", tokens.handler()).max_attempts(1);
    must(app.start());
    eventually([&] { return tokens.size() == 2; });
    const std::jthread late{[&] {
        eventually([&] { return app.finished(); });
        EXPECT_TRUE(tokens.take("settled").settle(ack()));
        (void)tokens.take("dropped");
    }};
    must(app.stop());

    const auto handler = [&](const Record& record, Context& context) {
        seen.add(fmt::format("{}#{}", record.payload, context.attempt()));
        return ack();
    };
    must(run_until_idle([&](FileBroker& file) { file.subscribe("in", handler); }));
    EXPECT_THAT(seen.lines(), ElementsAre("dropped#1"));
}

TEST_F(Workers, SettlementsLargerThanAGroupAllLand) {
    append_numbers(12);
    const std::string large(3 << 20, 'x');
    const auto handler = [&](const Record& /*record*/, Context& context) {
        context.publish("out", large);
        return ack();
    };
    must(run_until_idle([&](FileBroker& file) { file.subscribe("in", handler).workers(3); }));
    EXPECT_EQ(std::ranges::count(stored("out"), large), 12);
}

}  // namespace
}  // namespace streamfile::testing::runtime
