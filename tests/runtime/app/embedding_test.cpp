#include "tests/support/runtime_fixture.hpp"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>
#include <atomic>
#include <latch>
#include <thread>

namespace streamfile::testing::runtime {
namespace {

using Embedding = FileTest;

bool is_readable(int descriptor, std::chrono::milliseconds timeout) {
    pollfd watched{descriptor, POLLIN, 0};
    return ::poll(&watched, 1, static_cast<int>(timeout.count())) == 1;
}

TEST_F(Embedding, APolledAppRunsOnTheHostsThreadAndWakesItForMessagesAndTimers) {
    App app = make_app();
    const auto host = std::this_thread::get_id();
    app.broker(FileBroker{path}).subscribe("in", [&](const Record& record, Context& context) {
        EXPECT_EQ(std::this_thread::get_id(), host);
        EXPECT_FALSE(app.poll());
        return context.attempt() == 1 ? retry_after(200ms) : note()(record);
    });
    const int descriptor = must(app.start_polled());
    const auto run_until_quiet = [&] {
        eventually([&] { return must(app.poll()) == 0 && !is_readable(descriptor, 150ms); });
    };
    run_until_quiet();

    append_numbers(100);
    while (seen.lines().size() < 100) {
        ASSERT_TRUE(is_readable(descriptor, 60s));
        must(app.poll(10));
    }
    run_until_quiet();
    EXPECT_EQ(stored_subscription().lag, 0);

    app.request_stop();
    EXPECT_TRUE(is_readable(descriptor, 0ms));
    must(app.stop());
    EXPECT_EQ(error_of(app.poll()).code, ErrorCode::closed);
}

TEST_F(Embedding, ShutdownSignalsTheHandlerDrainsItAndThenRunsHooks) {
    App app = make_app();
    FileBroker& file = app.broker(FileBroker{path});
    file.subscribe("in", [&](const Record& /*record*/, Context& context) {
        seen.add("handling");
        eventually([&] { return context.stop_token().stop_requested(); });
        seen.add("handled");
        return ack();
    });
    app.on_start([&] {
        must(file.publisher().publish("in", "a"));
        must(file.publisher().publish("in", "b"));
        seen.add("started");
    });
    app.on_stop([&] { seen.add("first added"); });
    app.on_stop([&] {
        must(file.publisher().publish("out", "bye"));
        seen.add("last added");
    });
    EXPECT_FALSE(app.health());
    must(app.start());
    seen.wait_for(2);
    EXPECT_TRUE(app.health());
    must(app.stop());
    must(app.stop());

    EXPECT_THAT(seen.lines(),
                ElementsAre("started", "handling", "handled", "last added", "first added"));
    EXPECT_EQ(stored_subscription().lag, 1);
    EXPECT_THAT(stored("out"), ElementsAre("bye"));
    EXPECT_GT(app.stats().at(0).handler_time, 0s);
    EXPECT_FALSE(app.start());
}

TEST_F(Embedding, AStartHookThatFailsLeavesNothingRunningOrLocked) {
    append("in", {"a"});
    App app = make_app();
    app.broker(FileBroker{path}).subscribe("in", note());
    app.on_start([] { throw std::runtime_error{"no database"}; });
    app.on_stop([&] { seen.add("stop hook"); });
    EXPECT_THAT(error_of(app.start()).message, HasSubstr("no database"));
    EXPECT_THAT(seen.lines(), IsEmpty());
    must(run_until_idle([&](FileBroker& file) { file.subscribe("in", note()); }));
    EXPECT_THAT(seen.lines(), ElementsAre("a"));
}

TEST_F(Embedding, AHandlerThatOutlastsTheTimeoutIsReportedAndKeepsItsLock) {
    append("in", {"quick", "stuck"});
    std::latch freed{1};
    App app = make_app(20ms);
    app.broker(FileBroker{path}).subscribe("in", [&](const Record& record) {
        seen.add(record.payload);
        if (record.payload == "stuck") freed.wait();
        return ack();
    });
    must(app.start());
    seen.wait_for(2);
    const Error error = error_of(app.stop());
    EXPECT_EQ(error.code, ErrorCode::timeout);
    EXPECT_THAT(error.message, HasSubstr("subscription app.in"));
    EXPECT_EQ(stored_subscription().lag, 1);

    App successor = make_app();
    successor.broker(FileBroker{path}).subscribe("in", note());
    EXPECT_TRUE(successor.start());
    EXPECT_EQ(successor.stats().at(0).state, SubscriptionState::standby);
    freed.count_down();
    seen.wait_for(3);
    EXPECT_EQ(seen.lines().back(), "stuck");
}

TEST_F(Embedding, TheLongestShutdownTimeoutMeansNone) {
    append("in", {"a"});
    App app = make_app(std::chrono::milliseconds::max());
    app.broker(FileBroker{path}).subscribe("in", [&](const Record& record, Context& context) {
        seen.add(record.payload);
        eventually([&] { return context.stop_token().stop_requested(); });
        std::this_thread::sleep_for(20ms);
        return ack();
    });
    must(app.start());
    seen.wait_for(1);
    must(app.stop());
    EXPECT_EQ(stored_subscription().lag, 0);
}

TEST_F(Embedding, AnAckThatFindsTheOtherBrokerShutDownCostsNoAttempt) {
    append("in", {"a"});
    Tokens tokens;
    App app = make_app();
    FileBroker& file = app.broker(FileBroker{path});
    const Publisher other = app.broker(FileBroker{directory / "other.ss"}).publisher();
    file.subscribe("in", tokens.handler()).max_attempts(1).dead_letter("dead");
    must(app.start_polled());
    eventually([&] { return app.poll() && tokens.size() == 1; });

    Token token = tokens.take("a");
    must(token.context().publish_to(other, "out", "a"));
    Result<void> settled;
    file.publisher().submit("audit", "a", [&](const auto&) { settled = token.settle(ack()); });
    must(app.stop());
    EXPECT_EQ(error_of(settled).code, ErrorCode::closed);
    EXPECT_THAT(stored("dead"), IsEmpty());
    EXPECT_EQ(stored_subscription().lag, 1);
}

TEST_F(Embedding, AForkedChildMayDestroyTheApp) {
    std::optional<App> app = make_app();
    app->broker(FileBroker{path}).subscribe("in", note());
    must(app->start());
    const pid_t child = fork();
    ASSERT_GE(child, 0);
    if (child == 0) {
        app.reset();
        _exit(0);
    }
    int status = -1;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
    append("in", {"a"});
    seen.wait_for(1);
    EXPECT_TRUE(app->stop());
}

TEST_F(Embedding, AHandlerMayAskForTheStopButNotWaitForIt) {
    append("in", {"a", "b"});
    App app = make_app();
    app.broker(FileBroker{path}).subscribe("in", [&](const Record& record) {
        EXPECT_THAT(error_of(app.stop()).message, HasSubstr("request_stop"));
        return note()(record);
    });
    must(app.start());
    must(app.wait());
    EXPECT_THAT(seen.lines(), ElementsAre("a"));
}

TEST_F(Embedding, PublishersWorkFromAnyThreadAndEveryCompletionComes) {
    std::optional<App> app = make_app();
    const Publisher publisher = app->broker(FileBroker{path}).publisher();
    EXPECT_EQ(error_of(publisher.publish("in", "early")).code, ErrorCode::closed);
    must(app->start());

    std::atomic<Sequence> sum = 0;
    const auto add = [&](const Result<Appended>& result) { sum += must(result).sequence; };
    std::vector<std::jthread> threads;
    while (threads.size() < 4) {
        threads.emplace_back([&] {
            add(publisher.publish("in", "blocking"));
            for (int left = 249; left > 0; --left) publisher.submit("in", "submitted", add);
        });
    }
    threads.clear();
    const auto note_error = [&](const Result<Appended>& result) {
        seen.add(error_of(result).message);
    };
    publisher.submit("bad key", "x", note_error);
    app.reset();
    publisher.submit("in", "late", note_error);

    EXPECT_EQ(sum, 1000 * 1001 / 2);
    EXPECT_THAT(seen.lines(), ElementsAre(HasSubstr("bad key"), HasSubstr("has stopped")));
}

TEST_F(Embedding, AnOpenStoreIsSharedAndLeftOpen) {
    Store store = must(Store::open(path));
    App app = make_app();
    auto handler = [this, moved_only = std::make_unique<int>()](const Record& record) {
        return note()(record);
    };
    app.broker(FileBroker{store}).subscribe("in", std::move(handler)).spin(100us);
    must(app.start());
    for (std::size_t count = 1; count <= 20; ++count) {
        must(store.append("in", std::to_string(count)));
        seen.wait_for(count);
    }
    must(app.stop());
    EXPECT_EQ(seen.lines(), numbers(20));
    EXPECT_TRUE(store.append("in", "after"));
}

}  // namespace
}  // namespace streamfile::testing::runtime
