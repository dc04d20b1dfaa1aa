#include <streamfile/inspect.hpp>

#include "engine/store/handle.hpp"
#include "format/file/entry.hpp"
#include "tests/support/runtime_fixture.hpp"

#include <fmt/format.h>
#include <thread>

namespace streamfile::testing::runtime {
namespace {

class Subscriptions : public FileTest {
protected:
    void catch_up(Position start = Position::beginning()) {
        must(run_until_idle(
            [&](FileBroker& file) { file.subscribe("in", note()).start_at(start); }));
    }

    static void poll_until_quiet(App& app) {
        for (int quiet = 0; quiet < 3;) quiet = must(app.poll()) == 0 ? quiet + 1 : 0;
    }

    void flip(std::string_view payload) const {
        std::string bytes = read_file(path);
        bytes.at(bytes.find(payload)) ^= 1;
        write_file(path, bytes);
    }
};
using Replays = Subscriptions;

TEST_F(Subscriptions, StartWhereTheyAreToldOnceAndThenGoOn) {
    append("in", {"old"});
    catch_up(Position::end());
    append("in", {"a", "b"});
    EXPECT_EQ(stored_subscription().lag, 2);
    catch_up(Position::end());
    append("in", {"c"});
    catch_up(Position::beginning());
    EXPECT_THAT(seen.lines(), ElementsAre("a", "b", "c"));
    EXPECT_EQ(stored_subscription().name, "app.in");
    EXPECT_EQ(stored_subscription().lag, 0);
}

TEST_F(Subscriptions, StartAtATime) {
    const Timestamp noon = std::chrono::sys_days{std::chrono::year{2020} / 1 / 1} + 12h;
    Batch batch;
    batch.add({.key = "in", .payload = "morning", .timestamp = noon - 1ns});
    batch.add({.key = "in", .payload = "noon", .timestamp = noon});
    must(must(Store::open(path)).commit(batch));
    catch_up(Position::time(noon));
    EXPECT_THAT(seen.lines(), ElementsAre("noon"));
}

TEST_F(Subscriptions, SeeARecordBeforeItIsSyncedOnlyIfTheyAskTo) {
    Store store = must(Store::open(path, {.durability = Durability::written, .sync_interval = 1h}));
    for (const Durability visibility : {Durability::written, Durability::durable}) {
        must(store.append("in", "a"));
        const std::uint64_t end = must(info(store)).written_bytes;
        App app = make_app();
        const auto handler = [&](const Record& /*record*/) {
            seen.add(must(info(store)).durable_bytes >= end ? "synced" : "unsynced");
            return ack();
        };
        Subscription& subscription =
            app.broker(FileBroker{store, {.until = Until::idle}}).subscribe("in", handler);
        if (visibility == Durability::written) subscription.visibility(visibility);
        must(app.start());
        must(app.wait());
    }
    EXPECT_THAT(seen.lines(), ElementsAre("unsynced", "synced"));
}

TEST_F(Subscriptions, StopWithoutWaitingForRetriesWhichStayStoredAndPinned) {
    append_numbers(100);
    for (const std::uint64_t handled : {100, 0}) {
        App app = make_app();
        app.broker(FileBroker{path}).subscribe("in", [](const Record& record) {
            return record.sequence < 10 ? ack() : retry_after(1h);
        });
        must(app.start());
        eventually([&] { return app.stats().at(0).waiting_retries == 91; });
        must(app.stop());
        EXPECT_EQ(app.stats().at(0).handler_calls, handled);
    }
    EXPECT_EQ(stored_subscription().waiting_retries, 91);
    EXPECT_EQ(stored_subscription().oldest_needed, 10);
}

TEST_F(Subscriptions, LeaveCopiesThatReadersSeeAndNoStateOnceRetriesHaveFired) {
    append_numbers(100);
    must(run_until_idle([](FileBroker& file) {
        file.subscribe("in", [](const Record&) { return retry_after(1ms); }).max_attempts(2);
    }));
    const Store store = must(Store::open(path));
    Reader reader = must(store.read("in", Position::sequence(100)));
    EXPECT_EQ(retry_for(must(reader.next()).value()), std::nullopt);
    EXPECT_EQ(retry_for(must(reader.next()).value()), "app.in");
    must(detail::Access::handle(store).for_each_entry("s",
                                                      [&](auto name, auto) { seen.add(name); }));
    EXPECT_THAT(seen.lines(), ElementsAre("ssub/app.in"));
}

TEST_F(Subscriptions, ASecondOfOneNameStandsByUntilTheFirstStops) {
    App first = make_app();
    App second = make_app();
    first.broker(FileBroker{path}).subscribe("in", note());
    second.broker(FileBroker{path}).subscribe("in", note());
    must(first.start());
    must(second.start());
    append("in", {"a"});
    seen.wait_for(1);
    EXPECT_EQ(second.stats().at(0).state, SubscriptionState::standby);
    EXPECT_TRUE(second.health());

    must(first.stop());
    append("in", {"b"});
    seen.wait_for(2);
    EXPECT_THAT(seen.lines(), ElementsAre("a", "b"));
}

TEST_F(Subscriptions, AnOldOwnerIsFencedOffEvenIfTheLockFileIsDeleted) {
    append("in", {"a"});
    Tokens tokens;
    App first = make_app();
    first.broker(FileBroker{path}).subscribe("in", tokens.handler());
    must(first.start());
    Token token = tokens.take("a");
    ASSERT_TRUE(std::filesystem::remove(path.string() + ".lock"));
    must(run_until_idle([](FileBroker& file) {
        file.subscribe("in", [](const Record& /*record*/, Context& context) {
            context.publish("out", "second");
            return ack();
        });
    }));

    must(token.context().publish("out", "first"));
    must(token.settle(ack()));
    EXPECT_EQ(error_of(first.wait()).code, ErrorCode::conflict);
    EXPECT_THAT(stored("out"), ElementsAre("second"));
}

TEST_F(Subscriptions, EndAtTheMarkOnceAllThatFollowsIsDone) {
    App follower = make_app();
    FileBroker& file = follower.broker(FileBroker{path});
    file.subscribe("in", [](const Record&) { return retry_after(20ms); })
        .max_attempts(2)
        .dead_letter("dead");
    file.subscribe("dead", note());
    must(follower.start());

    App writer = make_app();
    const Publisher publisher =
        writer.broker(FileBroker{path, {.mark_end_of_stream = true}}).publisher();
    must(writer.start());
    must(publisher.publish("in", "a"));
    EXPECT_FALSE(follower.finished());
    must(writer.stop());

    must(follower.wait());
    EXPECT_THAT(seen.lines(), ElementsAre("a"));
}

TEST_F(Subscriptions, EndAfterAReplayBesideThemHasFailed) {
    append("in", {"a"});
    Tokens tokens;
    App app = make_app();
    FileBroker& file = app.broker(FileBroker{path, {.until = Until::idle}});
    file.subscribe("in", tokens.handler()).replay().on_exception(OnFailure::stop);
    file.subscribe("other", note());
    must(app.start());
    Token token = tokens.take("a");
    // Wait until the app is asleep, so that only the settlement can wake it.
    std::this_thread::sleep_for(300ms);
    must(token.settle(deferred()));
    eventually([&] { return app.finished(); });
    EXPECT_THAT(error_of(app.wait()).message, HasSubstr("replay:in"));
}

// An app that runs until idle must not wait for the lock of a subscription with nothing left to do.
// Otherwise two apps that each own one of two subscriptions would wait for each other for ever.
TEST_F(Subscriptions, EndWithoutWaitingForTheLockOfOneThatAnotherAppHasFinished) {
    append("theirs", {"a"});
    Tokens tokens;
    App other = make_app();
    other.broker(FileBroker{path}).subscribe("theirs", tokens.handler());
    must(other.start());

    App app = make_app();
    FileBroker& file = app.broker(FileBroker{path, {.until = Until::idle}});
    file.subscribe("ours", note());
    file.subscribe("theirs", note());
    must(app.start_polled());
    poll_until_quiet(app);
    EXPECT_FALSE(app.finished());

    must(tokens.take("a").settle(retry_after(1ms)));
    Token last = tokens.take("a");
    must(last.context().publish("ours", "b"));
    must(last.settle(ack()));
    eventually([&] { return app.poll() && app.finished(); });
    EXPECT_THAT(seen.lines(), ElementsAre("b"));
}

TEST_F(Subscriptions, DoNotEndWhileASeekWaitsForAToken) {
    append("in", {"a", "b"});
    Tokens tokens;
    App app = make_app();
    FileBroker& file = app.broker(FileBroker{path, {.until = Until::idle}});
    file.subscribe("in", tokens.handler());
    file.subscribe("out", note());
    must(app.start_polled());
    poll_until_quiet(app);
    Token first = tokens.take("a");
    first.context().seek(Position::end());
    must(first.settle(ack()));
    poll_until_quiet(app);
    ASSERT_FALSE(app.finished());

    Token second = tokens.take("b");
    must(second.context().publish("out", "b"));
    must(second.settle(ack()));
    eventually([&] { return app.poll() && app.finished(); });
    EXPECT_THAT(seen.lines(), ElementsAre("b"));
}

TEST_F(Subscriptions, ASeekLosesNoEarlierMessageThatIsUnsettledAtTheStop) {
    for (const Position target : {Position::sequence(3), Position::end()}) {
        path = directory / std::to_string(target.number());
        append_numbers(5);
        Tokens tokens;
        App app = make_app(0ms);
        app.broker(FileBroker{path}).subscribe("in", tokens.handler());
        must(app.start_polled());
        poll_until_quiet(app);
        Token seeker = tokens.take("4");
        seeker.context().seek(target);
        must(seeker.settle(ack()));
        must(tokens.take("2").settle(ack()));
        must(app.stop());
        catch_up();
    }
    EXPECT_THAT(seen.lines(), ElementsAre("1", "3", "4", "5", "1", "3"));
}

TEST_F(Subscriptions, StopBeforeAMessageWhosePredecessorInThePartitionWasLeftUnsettled) {
    Store store = must(Store::open(path));
    for (const char* payload : {"first", "second", "ruined"}) {
        must(store.append({.key = "in", .payload = payload, .partition_key = "one"}));
    }
    must(store.close());
    flip("ruined");

    // The log callback requests the stop. A worker logs the damage while it reads, so the request
    // comes after the worker's step has begun, and before it chooses a message for the handler.
    Tokens tokens;
    std::function<void()> on_log;
    App app{"app", {.log = [&](const LogEvent& /*event*/) { std::exchange(on_log, [] {})(); }}};
    on_log = [&] {
        app.request_stop();
        (void)tokens.take("first");
    };
    app.broker(FileBroker{path})
        .subscribe("in", tokens.handler())
        .workers(2, Ordering::per_partition)
        .skip_damage();
    must(app.start_polled());
    eventually([&] { return app.poll() && app.finished(); });
    must(app.stop());
    EXPECT_EQ(app.stats().at(0).handler_calls, 1);
}

TEST_F(Subscriptions, DamageStopsTheOneThatMeetsItUnlessItSkips) {
    for (const char* payload : {"before", "ruined", "after"}) append("in", {payload});
    append("other", {"unharmed"});
    flip("ruined");

    const Error error = error_of(run_until_idle([&](FileBroker& file) {
        file.subscribe("in", note());
        file.subscribe("other", note());
    }));
    EXPECT_EQ(error.code, ErrorCode::damaged);
    EXPECT_THAT(error.message, HasSubstr("subscription app.in"));
    EXPECT_THAT(seen.lines(), ::testing::UnorderedElementsAre("before", "unharmed"));

    must(run_until_idle([&](FileBroker& file) { file.subscribe("in", note()).skip_damage(); }));
    EXPECT_EQ(seen.lines().back(), "after");
    EXPECT_THAT(log.text(), HasSubstr("going on without"));
    catch_up();
    EXPECT_THAT(seen.lines(), SizeIs(3));
}

TEST_F(Subscriptions, DamageToTheirOwnStateIsNotSilent) {
    append("in", {"a"});
    Store store = must(Store::open(path));
    App app = make_app();
    app.broker(FileBroker{store, {.until = Until::idle}}).subscribe("in", note());
    must(app.start());
    must(app.wait());
    must(store.append("other", "later"));
    // Copy the file once it is synced, but while it is still open. The copy then has no checkpoint,
    // so the subscription's position can come only from the commits, which are damaged below.
    eventually([&] {
        const FileInfo recorded = must(info(must(Store::open(path, {.read_only = true}))));
        return recorded.durable_bytes == recorded.written_bytes;
    });
    const std::string bytes = read_file(path);
    path = directory / "copy.ss";
    write_file(path, bytes);
    flip("sub/app.in");

    const Error error =
        error_of(run_until_idle([&](FileBroker& file) { file.subscribe("in", note()); }));
    EXPECT_EQ(error.code, ErrorCode::damaged);
    EXPECT_THAT(error.message, HasSubstr("positions or waiting retries"));
    must(run_until_idle([&](FileBroker& file) { file.subscribe("in", note()).skip_damage(); }));
    catch_up();
}

TEST_F(Subscriptions, WrongSettingsFailTheStartAndNameTheSubscription) {
    using Change = std::function<void(Subscription&)>;
    const std::vector<std::pair<Change, std::string>> cases{
        {[](Subscription& it) { it.dead_letter("dead"); }, "add max_attempts"},
        {[](Subscription& it) { it.max_attempts(2).dead_letter("in"); }, "its own dead letters"},
        {[](Subscription& it) { it.max_attempts(2).dead_letter("a b"); }, "dead-letter key"},
        {[](Subscription& it) { it.max_attempts(0); }, "1 or more"},
        {[](Subscription& it) { it.out_retry(""); }, "out_retry key"},
        {[](Subscription& it) { it.workers(0); }, "workers"},
        {[](Subscription& it) { it.max_in_flight(0); }, "max_in_flight"},
        {[](Subscription& it) { it.batch(5); }, "subscribe_batch"},
        {[](Subscription& it) { it.backoff({2s, 1s}); }, "ceiling"},
        {[](Subscription& it) { it.backoff({.jitter = 2}); }, "jitter"},
        {[](Subscription& it) { it.replay(); }, "remove its name"},
        {[](Subscription& it) { it.retry_in_order().workers(2); }, "an Ordering"},
        {[](Subscription& it) { it.retry_in_order().out_retry("again"); }, "remove out_retry"},
        {[](Subscription& it) { it.timeout(0s); }, "timeout"},
        {[](Subscription& it) { it.rate_limit(0, 1s); }, "rate_limit"},
        {[](Subscription& it) { it.rate_limit(1, -1s); }, "rate_limit"},
    };
    for (const auto& one : cases) {
        const Error error = error_of(run_until_idle(
            [&](FileBroker& file) { one.first(file.subscribe("in", note()).name("mine")); }));
        EXPECT_THAT(error.message, HasSubstr("subscription \"mine\""));
        EXPECT_THAT(error.message, HasSubstr(one.second));
    }
    const auto twice = [&](FileBroker& file) {
        file.subscribe("in", note());
        file.subscribe("in", note());
    };
    EXPECT_THAT(error_of(run_until_idle(twice)).message, HasSubstr("two of this name"));
    EXPECT_FALSE(std::filesystem::exists(path));

    catch_up();
    const auto moved = [&](FileBroker& file) { file.subscribe("other", note()).name("app.in"); };
    EXPECT_THAT(error_of(run_until_idle(moved)).message, HasSubstr("on key in, not other"));
}

TEST_F(Replays, LeaveTheFileAloneAndReportTheRetriesLeftWaiting) {
    append("in", {"a", "now", "later"});
    const std::string before = read_file(path);
    App app = make_app();
    const auto handler = [&](const Record& record, Context& context) {
        seen.add(fmt::format("{}#{}", record.payload, context.attempt()));
        if (record.payload == "later") return retry_after(1h);
        return record.payload == "now" && context.attempt() == 1 ? retry() : ack();
    };
    app.broker(FileBroker{path, {{.read_only = true}}}).subscribe("in", handler).replay();
    must(app.start());
    must(app.wait());
    EXPECT_THAT(seen.lines(), ElementsAre("a#1", "now#1", "now#2", "later#1"));
    EXPECT_THAT(log.text(), HasSubstr("1 message(s) still waiting"));
    EXPECT_EQ(read_file(path), before);
    EXPECT_FALSE(std::filesystem::exists(path.string() + ".lock"));
}

TEST_F(Replays, WaitForRetriesIfToldAndDoNotChaseTheirOwnOutput) {
    append_numbers(50);
    const auto handler = [](const Record& record, Context& context) {
        context.publish("in", "echo");
        return record.payload == "7" ? retry_after(5ms) : ack();
    };
    must(run_until_idle([&](FileBroker& file) {
        file.subscribe("in", handler)
            .replay(WaitingRetries::wait)
            .start_at(Position::sequence(2))
            .workers(3)
            .max_attempts(3)
            .dead_letter("dead");
    }));
    EXPECT_THAT(stored("in"), SizeIs(50 + 48));
    EXPECT_THAT(stored("dead"), ElementsAre("7"));
    EXPECT_THAT(must(subscriptions(must(Store::open(path)))), IsEmpty());
}

TEST_F(Replays, SkipCopiesAndCanSeek) {
    append("in", {"a", "b", "c"});
    must(run_until_idle([](FileBroker& file) {
        file.subscribe("in", [](const Record&) { return retry(); }).max_attempts(2);
    }));
    const auto handler = [&](const Record& record, Context& context) {
        if (record.payload == "a") context.seek(Position::sequence(3));
        return note()(record);
    };
    must(run_until_idle([&](FileBroker& file) { file.subscribe("in", handler).replay(); }));
    EXPECT_THAT(seen.lines(), ElementsAre("a", "c"));
}

using RelativePath = FileTest;

TEST_F(RelativePath, AStoreFindsItsLocksAfterTheWorkingDirectoryHasChanged) {
    const std::filesystem::path before = std::filesystem::current_path();
    std::filesystem::current_path(directory.path());
    Result<Store> store = Store::open(path.filename());
    std::filesystem::current_path(before);

    App app = make_app();
    app.broker(FileBroker{must(store)}).subscribe("in", note());
    must(app.start());
    EXPECT_EQ(stored_subscription().running, true);
    EXPECT_EQ(must(subscriptions(*store)).at(0).running, true);
}

}  // namespace
}  // namespace streamfile::testing::runtime
