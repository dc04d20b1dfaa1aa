#include <streamfile/maintenance.hpp>
#include <streamfile/operations.hpp>

#include "engine/store/handle.hpp"
#include "tests/support/runtime_fixture.hpp"

#include <fmt/format.h>

// Tests of an app whose file disappears, fails in the background or reaches a limit, and of an app
// that is set up after its start.
namespace streamfile::testing::runtime {
namespace {

namespace fs = std::filesystem;
using FileFaults = FileTest;

/// Reads the payload as a number, and publishes a record of that many bytes to `out`.
Outcome publish_bytes(const Record& record, Context& context) {
    context.publish("out", std::string(std::stoul(std::string{record.payload}), 'x'));
    return ack();
}

TEST_F(FileFaults, AnIdleAppAndOneThatStandsByStopWhenTheirFileIsDeleted) {
    App active = make_app();
    App standby = make_app();
    for (App* app : {&active, &standby}) {
        app->broker(FileBroker{path}).subscribe("in", note());
        must(app->start());
    }
    append("in", {"a"});
    eventually([&] { return stored_subscription().lag == 0; });
    fs::remove(path);
    for (App* app : {&active, &standby}) {
        eventually([&] { return app->finished(); });
        EXPECT_THAT(error_of(app->stop()).message, HasSubstr("was deleted"));
    }
}

TEST_F(FileFaults, AnAppPassesOnTheLogAndTheHealthOfItsFile) {
    for (const bool is_borrowed : {false, true}) {
        App app = make_app();
        const Publisher publisher =
            app.broker(is_borrowed ? FileBroker{must(Store::open(path))} : FileBroker{path})
                .publisher();
        must(app.start());
        const std::size_t lines_before = log.lines().size();
        fs::rename(path, directory / "renamed.ss");
        must(publisher.publish("in", "a"));
        log.wait_for(lines_before + 1);
        EXPECT_THAT(log.lines().at(lines_before), HasSubstr("was renamed"));
        must(app.health());
        fs::remove(directory / "renamed.ss");
        EXPECT_EQ(error_of(app.health()).code, ErrorCode::not_found);
    }
}

TEST_F(FileFaults, TheMessagesOfAFileComeOnAThreadOfTheApp) {
    std::optional<App> app;
    app.emplace("app", AppOptions{.log = [&](const LogEvent& event) {
                    // The error from `stop` shows that this callback runs on a thread of the app,
                    // because `stop` is refused only there. On any other thread, even the store's
                    // own, `stop` would close the store.
                    log.add(fmt::format("{}; {}", event.message, error_of(app->stop()).message));
                }});
    app->broker(FileBroker{path});
    must(app->start());
    fs::rename(path, directory / "renamed.ss");
    must(app->health());
    log.wait_for(1);
    EXPECT_THAT(log.text(), ::testing::ContainsRegex("was renamed.*use request_stop"));
    must(app->stop());
}

TEST_F(FileFaults, AnIdleAppTakesUpAnAgeThatAnotherProcessSets) {
    App app = make_app();
    app.broker(FileBroker{path}).subscribe("in", note());
    must(app.start());
    Store other = must(Store::open(path));
    must(set_retention(other, {.max_age = 500ms}));
    must(other.append("unread", "a"));
    must(other.close());
    eventually([&] { return stored("unread").empty(); });
    must(app.stop());
}

TEST_F(FileFaults, PublishingPastTheNumberOfKeysFailsOnlyThatMessage) {
    append("in", {"a", "b", "c", "a", "d"});
    const Store store = must(detail::Handle::open(path, {}, {.tuning = {.keys_in_file = 3}}));
    App app = make_app();
    app.broker(FileBroker{store, {.until = Until::idle}})
        .subscribe("in",
                   [](const Record& record, Context& context) {
                       context.publish(record.payload, "out");
                       return ack();
                   })
        .max_attempts(1)
        .dead_letter("dead");
    must(app.start());
    must(app.wait());
    EXPECT_THAT(stored("a"), SizeIs(2));
    EXPECT_THAT(stored("b"), SizeIs(1));
    EXPECT_THAT(stored("dead"), ElementsAre("c", "d"));
    EXPECT_THAT(log.text(), HasSubstr("the limit is 3 keys"));
}

TEST_F(FileFaults, PublishingMoreThanALimitCanHoldFailsOnlyThatMessage) {
    for (const bool is_replay : {false, true}) {
        fs::remove(path);
        append("in", {"1", "20000", "2"});
        Store store = must(Store::open(path));
        must(set_retention(store, "out", Retention{.max_bytes = 10'000}));
        must(run_until_idle([&](FileBroker& file) {
            Subscription& subscription = file.subscribe("in", publish_bytes);
            subscription.max_attempts(1).dead_letter("dead");
            if (is_replay) subscription.replay();
        }));
        EXPECT_THAT(stored("out"), ElementsAre("x", "xx"));
        EXPECT_THAT(stored("dead"), ElementsAre("20000"));
    }
}

TEST_F(FileFaults, AReplayGoesOnWhereALimitHoldsEachMessageButNotTheBatch) {
    append("in", {"6000", "6001"});
    Store store = must(Store::open(path));
    must(set_retention(store, "out", Retention{.max_bytes = 10'000}));
    must(run_until_idle([&](FileBroker& file) {
        file.subscribe_batch("in",
                             [](std::span<const Record>, std::span<Context> contexts) {
                                 for (Context& one : contexts) publish_bytes(one.record(), one);
                                 return ack();
                             })
            .replay();
    }));
    EXPECT_THAT(stored("out"), ElementsAre(SizeIs(6001)));
}

TEST_F(FileFaults, ARedriveDoesNotSendALetterThatALimitCannotHold) {
    append("in", {std::string(20'000, 'x')});
    append("small", {"kept"});
    must(run_until_idle([](FileBroker& file) {
        file.subscribe("in", [](const Record&) { return retry(); })
            .max_attempts(1)
            .dead_letter("dead");
    }));
    Store store = must(Store::open(path));
    must(set_retention(store, "small", Retention{.max_bytes = 10'000}));
    for (const bool dry_run : {true, false}) {
        const Error error = error_of(redrive(store, "dead", {.to = "small", .dry_run = dry_run}));
        EXPECT_EQ(error.code, ErrorCode::limit_exceeded);
        EXPECT_THAT(error.message, HasSubstr("dead letter 1 "));
    }
    must(store.close());
    EXPECT_THAT(stored("small"), ElementsAre("kept"));
}

TEST_F(FileFaults, EachStepOfSettingUpARunningAppLogsAnError) {
    App app = make_app();
    FileBroker& file = app.broker(FileBroker{path});
    Subscription& running = file.subscribe("in", note());
    must(app.start());
    file.subscribe("late", note()).max_attempts(3);
    running.workers(4);
    app.use([](Context& context, const Handler& next) { return next(context); });
    app.on_start([] {});
    app.broker(FileBroker{directory / "other.ss"});
    const auto names = [](std::string_view subscription, std::string_view call) {
        return HasSubstr(fmt::format("error {}: {} has no effect", subscription, call));
    };
    must(app.stop());
    EXPECT_THAT(log.lines(), ElementsAre(names("app.in", "workers()"), names("", "use()"),
                                         names("", "on_start()"), names("", "broker()"),
                                         names("", "subscribe(\"late\")")));
}

}  // namespace
}  // namespace streamfile::testing::runtime
