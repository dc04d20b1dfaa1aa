#include "runtime/tasks/pool.hpp"
#include "tests/support/runtime_fixture.hpp"

#include <fmt/format.h>
#include <atomic>
#include <latch>
#include <thread>

namespace streamfile::testing::runtime {
namespace {

using ThePool = FileTest;
using RateLimits = PausedTest;

std::ptrdiff_t thread_count() {
    return std::distance(std::filesystem::directory_iterator{"/proc/self/task"}, {});
}

/// A pool whose tasks call no handler, so that each step counts as the library's own code.
class APoolOfBareTasks : public ::testing::Test {
protected:
    using Role = detail::Task::Role;

    struct Task : detail::Task {
        using detail::Task::Task;

        detail::Step step(detail::Instant now, std::size_t /*limit*/) override {
            work();
            ++steps;
            return {1, now + period};
        }

        std::function<void()> work;
        std::chrono::milliseconds period{};
        std::atomic<int> steps = 0;
    };

    void SetUp() override {
        must(scheduler->open());
        must(pool->start());
    }
    void TearDown() override {
        test_ended.count_down();
        scheduler->close();
        pool->join();
    }
    std::shared_ptr<Task> add(Role role, std::chrono::milliseconds period,
                              std::function<void()> work) {
        auto task = std::make_shared<Task>(Task::Needs{.role = role});
        task->period = period;
        task->work = std::move(work);
        scheduler->add(task);
        return task;
    }

    std::latch test_ended{1};
    std::shared_ptr<detail::Scheduler> scheduler = std::make_shared<detail::Scheduler>(
        std::make_shared<detail::Control>("app", LogSink{}), SIZE_MAX);
    std::shared_ptr<detail::Pool> pool = std::make_shared<detail::Pool>(scheduler);
};

TEST_F(APoolOfBareTasks, DoesNotGrowWithEachServiceStepDuringABacklog) {
    const std::ptrdiff_t before = thread_count();
    const auto work = [] { std::this_thread::sleep_for(2ms); };
    const auto service = add(Role::service, 4ms, work);
    std::shared_ptr<Task> last;
    for (int count = 0; count < 100; ++count) last = add(Role::handling, 0ms, work);
    eventually([&] { return service->steps > 200 && last->steps > 0; });
    EXPECT_LT(thread_count(), before + 16);
}

TEST_F(APoolOfBareTasks, GoesOnBesideStalledThreadsWhileAServiceIsStepped) {
    add(Role::service, 1ms, [] {});
    for (int count = 0; count < 7; ++count) add(Role::handling, 1h, [this] { test_ended.wait(); });
    const auto other = add(Role::handling, 1ms, [] {});
    eventually([&] { return other->steps > 100; });
}

TEST_F(ThePool, GrowsForHandlersThatBlockAndShrinksAgain) {
    constexpr int blocking = 30;
    std::latch all_inside{blocking + 1};
    App app = make_app();
    FileBroker& file = app.broker(FileBroker{path});
    for (int index = 0; index < blocking; ++index) {
        file.subscribe("in",
                       [&](const Record&) {
                           all_inside.arrive_and_wait();
                           return ack();
                       })
            .name(std::to_string(index));
    }
    file.subscribe("other", note());
    must(app.start());
    const std::ptrdiff_t idle = thread_count();
    append("in", {"a"});
    append("other", {"not delayed"});
    seen.wait_for(1);
    eventually([&] { return thread_count() >= blocking; });
    all_inside.count_down();
    eventually([&] { return thread_count() <= idle; });
}

TEST_F(ThePool, AQuickSubscriptionGetsHelpWhenItsOneWorkerBlocks) {
    append_numbers(20'000);
    std::atomic<std::size_t> calls = 0;
    must(run_until_idle([&](FileBroker& file) {
        const auto handler = [&](const Record& record) {
            if (record.sequence == 15'000) eventually([&] { return calls == 19'999; });
            ++calls;
            return ack();
        };
        file.subscribe("in", handler).workers(4);
    }));
    EXPECT_EQ(calls, 20'000);
}

TEST_F(ThePool, ManySubscriptionsShareAFewThreadsAndDescriptors) {
    constexpr std::size_t count = 2000;
    const std::ptrdiff_t before = thread_count();
    App app = make_app();
    FileBroker& file = app.broker(FileBroker{path});
    for (std::size_t index = 0; index < count; ++index) {
        file.subscribe(fmt::format("device.{}", index), note());
    }
    must(app.start());
    append("device.1234", {"one"});
    seen.wait_for(1);
    eventually([&] { return thread_count() < before + 12; });
    EXPECT_LT(std::distance(std::filesystem::directory_iterator{"/proc/self/fd"}, {}), 100);

    Batch batch;
    for (std::size_t index = 0; index < count; ++index)
        batch.add(fmt::format("device.{}", index), "all");
    must(must(Store::open(path)).commit(batch));
    seen.wait_for(count + 1);
    must(app.stop());
    const auto stored = must(subscriptions(must(Store::open(path))));
    EXPECT_THAT(stored, SizeIs(count));
    EXPECT_TRUE(std::ranges::none_of(stored, &SubscriptionInfo::lag));
}

TEST_F(ThePool, AtMaxThreadsTheHigherPriorityGoesFirstAndEqualOnesTakeTurns) {
    append("a", {"a", "a", "a"});
    append("b", {"b", "b", "b"});
    append("high", {"h", "h", "h"});
    App app{"app", {.max_threads = 1}};
    FileBroker& file = app.broker(FileBroker{path, {.until = Until::idle}});
    std::atomic<int> inside = 0;
    const auto handler = [&](const Record& record) {
        EXPECT_EQ(++inside, 1);
        std::this_thread::sleep_for(1ms);
        --inside;
        return note()(record);
    };
    file.subscribe("a", handler);
    file.subscribe("b", handler);
    file.subscribe("high", handler).workers(3).priority(1);
    must(app.start());
    must(app.wait());
    EXPECT_THAT(seen.lines(), ElementsAre("h", "h", "h", "a", "b", "a", "b", "a", "b"));

    App none{"app", {.max_threads = 0}};
    EXPECT_THAT(error_of(none.start()).message, HasSubstr("max_threads"));
}

TEST_F(RateLimits, WithoutThreadsAHigherPriorityAlsoGoesFirst) {
    file.subscribe("in", note()).name("low");
    file.subscribe("in", [&](const Record&) { return seen.lines().empty() ? ack() : drop(); })
        .priority(1);
    publish("in", numbers(600));
    EXPECT_EQ(app.stats().at(1).acked, 600);
    EXPECT_THAT(seen.lines(), SizeIs(600));
}

TEST_F(RateLimits, HoldInAnyStretchOfTimeAndCountRetries) {
    file.subscribe("in",
                   [](const Record& record, Context& context) {
                       return record.payload == "c" && context.attempt() == 1 ? retry() : ack();
                   })
        .rate_limit(2, 1s);
    publish("in", {"a"});
    advance(900ms);
    publish("in", {"b", "c", "d"});
    advance(5s);
    EXPECT_THAT(history(), ElementsAre("a#1@0", "b#1@900", "c#1@1000", "d#1@1900", "c#2@2000"));
}

TEST_F(RateLimits, CutBatchesDown) {
    const auto handler = [&](std::span<const Record> records) {
        seen.add(std::to_string(records.size()));
        return ack();
    };
    file.subscribe_batch("in", handler).rate_limit(3, 1s);
    publish("in", numbers(7));
    advance(1s);
    EXPECT_THAT(seen.lines(), ElementsAre("3", "3"));
}

}  // namespace
}  // namespace streamfile::testing::runtime
