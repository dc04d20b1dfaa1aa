#include "tests/support/runtime_fixture.hpp"

#include <fmt/format.h>
#include <thread>

namespace streamfile::testing::runtime {
namespace {

class StartAndStop : public FileTest {
protected:
    App app = make_app();
    FileBroker& file = app.broker(FileBroker{path});
};

TEST_F(StartAndStop, OneSubscriptionWhileTheAppRunsOn) {
    Subscription& held_back = file.subscribe("other", note());
    must(held_back.stop());
    must(app.start());
    append("in", {"a"});
    append("other", {"never"});
    Subscription& later = file.subscribe("in", note());
    must(later.start());
    must(later.start());
    seen.wait_for(1);

    must(later.stop());
    EXPECT_EQ(stored_subscription().lag, 0);
    EXPECT_EQ(stored_subscription().running, false);
    EXPECT_EQ(app.stats().at(0).state, SubscriptionState::ended);
    EXPECT_FALSE(app.finished());
    EXPECT_TRUE(app.health());
    append("in", {"b"});
    must(later.workers(2).start());
    seen.wait_for(2);
    must(app.stop());
    EXPECT_THAT(seen.lines(), ElementsAre("a", "b"));
    EXPECT_THAT(log.lines(), IsEmpty());
    EXPECT_EQ(error_of(held_back.start()).code, ErrorCode::closed);
}

TEST_F(StartAndStop, AFailedStartLeavesTheAppWell) {
    file.subscribe("in", note());
    must(app.start());
    EXPECT_THAT(error_of(file.subscribe("in", note()).start()).message, HasSubstr("two of this"));
    Subscription& wrong = file.subscribe("other", note()).workers(0);
    EXPECT_THAT(error_of(wrong.start()).message, HasSubstr("workers"));
    must(wrong.workers(1).start());
    append("other", {"a"});
    seen.wait_for(1);
    EXPECT_TRUE(app.stop());
}

TEST_F(StartAndStop, AStopSignalsItsOwnHandlerAndLetsAStandbyTakeOver) {
    Subscription& first = file.subscribe("in", [&](const Record& record, Context& context) {
        seen.add("waiting");
        eventually([&] { return context.stop_token().stop_requested(); });
        return note()(record);
    });
    must(app.start());
    App standby = make_app();
    standby.broker(FileBroker{path}).subscribe("in", note());
    must(standby.start());
    append("in", {"a", "b"});
    seen.wait_for(1);
    must(first.stop());
    seen.wait_for(3);
    EXPECT_THAT(seen.lines(), ElementsAre("waiting", "a", "b"));
}

TEST_F(StartAndStop, FromHandlersAlsoInAPolledApp) {
    for (const bool is_polled : {false, true}) {
        App own = make_app();
        path = directory / (is_polled ? "polled.ss" : "threads.ss");
        FileBroker& broker = own.broker(FileBroker{path});
        Subscription* self = nullptr;
        self = &broker.subscribe("in", [&](const Record& record) {
            must(broker.subscribe(record.payload, note()).start());
            must(self->stop());
            return ack();
        });
        append("in", {"device", "unread"});
        append("device", {"hello"});
        is_polled ? (void)must(own.start_polled()) : must(own.start());
        eventually([&] {
            if (is_polled) must(own.poll());
            const auto stats = own.stats();
            return stats.size() == 2 && stats[1].acked == 1 &&
                   stats[0].state == SubscriptionState::ended;
        });
        EXPECT_EQ(must(subscriptions(must(Store::open(path)))).at(1).lag, 1);
        must(own.stop());
    }
}

TEST_F(StartAndStop, OnSeveralThreadsLosesAndRepeatsNothing) {
    append_numbers(2000);
    must(app.start());
    std::vector<std::jthread> threads;
    for (int index = 0; index < 3; ++index) {
        threads.emplace_back([&, out = fmt::format("out{}", index)] {
            const auto handler = [&](const Record& record, Context& context) {
                context.publish(out, record.payload);
                return ack();
            };
            Subscription& mine = file.subscribe("in", handler).name(out).workers(3);
            eventually([&] {
                must(mine.start());
                std::this_thread::sleep_for(500us);
                must(mine.stop());
                return stored(out).size() >= 2000;
            });
            EXPECT_EQ(sorted(stored(out)), sorted(numbers(2000)));
        });
    }
}

}  // namespace
}  // namespace streamfile::testing::runtime
