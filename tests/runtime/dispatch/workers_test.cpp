#include "tests/support/runtime_fixture.hpp"

#include <fmt/format.h>
#include <array>
#include <atomic>
#include <latch>
#include <thread>

namespace streamfile::testing::runtime {
namespace {

using Workers = FileTest;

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
