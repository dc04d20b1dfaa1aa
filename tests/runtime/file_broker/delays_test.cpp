// Tests of messages that are delayed or postponed, and of what waiting messages hold.

#include <streamfile/maintenance.hpp>
#include <streamfile/operations.hpp>

#include "engine/io/memory_disk.hpp"
#include "engine/io/paused_clock.hpp"
#include "engine/io/stepped_clock.hpp"
#include "engine/store/handle.hpp"
#include "runtime/app/runner.hpp"
#include "runtime/broker/access.hpp"
#include "tests/support/runtime_fixture.hpp"

#include <fmt/format.h>

namespace streamfile::testing::runtime {
namespace {

class Delays : public PausedTest {
protected:
    /// Publishes a record that is delayed, counted from the start of the test.
    void publish_later(std::string_view payload, std::chrono::nanoseconds delay,
                       std::string_view key = "in") {
        if (!test) start();
        must(test->publish(
            {.key = key, .payload = payload, .deliver_at = detail::PausedClock{}.wall() + delay}));
    }
    static Outcome accept(const Record& /*record*/) { return ack(); }
};

TEST_F(Delays, AMessageComesAtItsTimeAsAttemptOneAndHoldsUpNoOther) {
    file.subscribe("in", accept).workers(1, Ordering::per_key).retry_in_order();
    publish_later("late", 5s);
    publish_later("soon", 2s);
    publish_later("past", -1h);
    publish("in", {"plain"});
    EXPECT_EQ(stats().waiting_retries, 2);
    EXPECT_EQ(stats().lag, 0);
    advance(1min);
    EXPECT_THAT(history(), ElementsAre("past#1@0", "plain#1@0", "soon#1@2000", "late#1@5000"));
    EXPECT_THAT(published("in"), SizeIs(4));
    EXPECT_EQ(stats().waiting_retries, 0);
}

TEST_F(Delays, EachSubscriptionWaitsAndAReaderDoesNot) {
    file.subscribe("in", note()).name("one");
    file.subscribe("i*", note()).name("pattern");
    file.subscribe("in", note()).name("shared").shared();
    publish_later("a", 1s);
    Reader reader = must(must(test->store()).read("in"));
    EXPECT_EQ(deliver_at(must(reader.next()).value_or(Record{})),
              detail::PausedClock{}.wall() + 1s);
    advance(999ms);
    EXPECT_THAT(seen.lines(), IsEmpty());
    advance(1ms);
    EXPECT_THAT(seen.lines(), ElementsAre("a", "a", "a"));
}

TEST_F(Delays, AReplayCanPostpone) {
    int calls = 0;
    file.subscribe("in", [&](const Record&) { return ++calls < 3 ? postpone(1s) : ack(); })
        .replay(WaitingRetries::wait);
    test = must(TestApp::start(app, {.records = {{"in", "a"}}}));
    advance(1min);
    EXPECT_THAT(history(), ElementsAre("a#1@0", "a#1@1000", "a#1@2000"));
}

TEST_F(Delays, TheRetryOfADelayedMessageWaitsOnlyForItsBackoff) {
    file.subscribe("in", [](const Record&) { return retry_after(1s); })
        .max_attempts(2)
        .dead_letter("dead");
    file.subscribe("dead", accept);
    publish_later("a", 1h);
    advance(2h);
    EXPECT_THAT(history(), ElementsAre("a#1@3600000", "a#2@3601000"));
    EXPECT_THAT(history("dead"), ElementsAre("a#1@3601000"));
}

TEST_F(Delays, PostponingSpendsNoAttemptAndDiscardsWhatWasPublished) {
    int calls = 0;
    file.subscribe("in",
                   [&](const Record& record, Context& context) {
                       context.publish("out", std::to_string(++calls));
                       if (record.payload == "b") return ack();
                       return calls == 3 ? retry_after(1s) : calls < 6 ? postpone(10s) : ack();
                   })
        .max_attempts(2)
        .dead_letter("dead");
    publish("in", {"a", "b"});
    advance(1h);
    EXPECT_THAT(history(),
                ElementsAre("a#1@0", "b#1@0", "a#1@10000", "a#2@11000", "a#2@21000", "a#2@31000"));
    EXPECT_THAT(published("out"), ElementsAre("2", "6"));
    EXPECT_EQ(stats().postponed, 3);
}

TEST_F(Delays, APostponedMessageHoldsItsLaneUnderRetryInOrder) {
    int calls = 0;
    file.subscribe("in", [&](const Record&) { return ++calls <= 2 ? postpone(0s) : ack(); })
        .retry_in_order()
        .max_attempts(1)
        .dead_letter("dead");
    publish("in", {"a", "b"});
    advance(1s);
    EXPECT_THAT(history(), ElementsAre("a#1@0", "a#1@1", "a#1@2", "b#1@2"));
}

TEST_F(Delays, ThousandsOfKeysEachGetTheirMessageOnTime) {
    file.subscribe("in.*", note()).workers(4, Ordering::per_key);
    start();
    Batch batch;
    for (int number = 3000; number > 0; --number) {
        batch.add({.key = fmt::format("in.{}", number),
                   .payload = std::to_string(number),
                   .deliver_at = detail::PausedClock{}.wall() + 1s * (number / 100 + 1)});
    }
    must(must(test->store()).commit(batch));
    advance(10s);
    EXPECT_EQ(sorted(seen.lines()), sorted(numbers(999)));
    advance(1min);
    EXPECT_THAT(seen.lines(), SizeIs(3000));
}

TEST_F(Delays, AWaitingMessageKeepsRetentionFromNothingElse) {
    file.subscribe("in", [&](const Record& record, Context& context) {
        if (record.payload == "fails" && context.attempt() == 1) return retry_after(1h);
        if (record.payload.size() < 10)
            seen.add(fmt::format("{} {}", record.payload, context.id().sequence));
        return ack();
    });
    start();
    Store store = must(test->store());
    must(set_retention(store, "in", {.consumed = true}));
    publish("in", {"fails"});
    publish_later("late", 2h);
    for (int round = 0; round < 10; ++round) publish("in", Lines(100, std::string(1000, 'x')));
    advance(1min);
    must(apply_retention(store));
    EXPECT_GT(must(store.read("in")).next().value().value_or(Record{}).sequence - 1, 900);
    advance(3h);
    EXPECT_THAT(seen.lines(), ElementsAre("fails 1", "late 2"));
}

/// Apps that follow each other on one file in memory, under a wall clock that can be stepped.
class ClockSteps : public RuntimeTest {
protected:
    void start() {
        app.emplace("app", AppOptions{.log = [](const LogEvent&) {}});
        app->broker(FileBroker{store}).subscribe("in", [&](const Record& record, Context& context) {
            if (record.payload == "retry" && context.attempt() == 1) return retry_after(10s);
            seen.add(fmt::format("{}@{}", record.payload, (clock->now() - began) / 1s));
            return ack();
        });
        must(detail::RuntimeAccess::runner(*app)->start(
            {environment, std::make_shared<detail::IsolationLock>(), {}, false},
            detail::Runner::Drive::by_caller));
    }
    void publish_both() {
        must(store.append("in", "retry"));
        must(store.append({.key = "in", .payload = "delay", .deliver_at = clock->wall() + 20s}));
    }
    void pass(std::chrono::seconds time) {
        for (const detail::Instant end = clock->now() + time; clock->now() < end;) {
            const detail::Step step = detail::RuntimeAccess::runner(*app)->step(clock->now(), 64);
            if (step.work == 0) clock->sleep_until(std::min(step.next, end));
        }
    }

    std::shared_ptr<detail::SteppedClock> clock =
        std::make_shared<detail::SteppedClock>(std::make_shared<detail::PausedClock>());
    detail::Instant began = clock->now();
    detail::Environment environment{detail::memory_disk(), clock, false};
    Store store = must(detail::Handle::open("/test.ss", {}, environment));
    std::optional<App> app;
};

TEST_F(ClockSteps, BackWhileItRunsDelayNothing) {
    publish_both();
    start();
    pass(5s);
    clock->step(-24h);
    pass(60s);
    EXPECT_THAT(seen.lines(), ElementsAre("retry@10", "delay@20"));
}

TEST_F(ClockSteps, BackBetweenRunsDelayNothing) {
    publish_both();
    start();
    pass(5s);
    app.reset();
    clock->step(-24h * 3650);
    start();
    pass(60s);
    EXPECT_THAT(seen.lines(), ElementsAre("retry@10", "delay@20"));
}

TEST_F(ClockSteps, BackBeforeAMessageIsReadDelayItNoLongerThanWasAsked) {
    publish_both();
    clock->step(-24h);
    start();
    pass(60s);
    EXPECT_THAT(seen.lines(), ElementsAre("retry@10", "delay@20"));
}

TEST_F(ClockSteps, ForwardWhileItRunsBringADelayedMessageAndNoRetry) {
    publish_both();
    start();
    pass(5s);
    clock->step(24h);
    // The kernel tells a real app of the step. This one notices at its next commit.
    must(store.append("in", "plain"));
    pass(60s);
    EXPECT_THAT(seen.lines(), ElementsAre("plain@5", "delay@5", "retry@10"));
}

TEST_F(ClockSteps, TimeBetweenRunsCounts) {
    publish_both();
    start();
    pass(5s);
    app.reset();
    clock->sleep_until(clock->now() + 10s);
    start();
    pass(60s);
    EXPECT_THAT(seen.lines(), ElementsAre("retry@15", "delay@20"));
}

using SleepingMembers = ClockSteps;

TEST_F(SleepingMembers, FindTheRetriesThatAnotherHasMovedAside) {
    const auto join = [&](std::optional<App>& member) {
        member.emplace("app", AppOptions{.log = [](const LogEvent&) {}});
        member->broker(FileBroker{store})
            .subscribe("in.*",
                       [&](const Record& record, Context& context) {
                           if (record.payload == "fails" && context.attempt() == 1)
                               return retry_after(1h);
                           if (record.payload != "other")
                               seen.add(fmt::format("{} {}", record.key, record.payload));
                           return ack();
                       })
            .shared()
            .workers(1, Ordering::per_partition)
            .retry_in_order();
        must(detail::RuntimeAccess::runner(*member)->start(
            {environment, std::make_shared<detail::IsolationLock>(), {}, false},
            detail::Runner::Drive::by_caller));
    };
    std::optional<App> sleeper;
    join(app);
    pass(1s);
    sleeper.emplace(*std::move(app));
    join(app);
    for (const char* key : {"in.a", "in.b"}) {
        must(set_retention(store, key, {.consumed = true}));
        must(store.append({.key = key, .payload = "fails", .partition_key = "lane"}));
        for (int count = 0; count < 10; ++count) must(store.append(key, "other"));
    }
    pass(10s);
    app.reset();
    must(apply_retention(store));
    must(compact(store));
    ASSERT_FALSE(must(must(store.read("in.b")).next()));

    must(store.append({.key = "in.a", .payload = "next", .partition_key = "lane"}));
    app.emplace(*std::move(sleeper));
    pass(10s);
    EXPECT_THAT(seen.lines(), IsEmpty());
    pass(2h);
    EXPECT_THAT(sorted(seen.lines()), ElementsAre("in.a fails", "in.a next", "in.b fails"));
}

class DelaysInFormatOne : public FileTest {
protected:
    DelaysInFormatOne() {
        detail::Environment old;
        old.tuning.format = detail::Format::one;
        must(detail::Handle::open(path, {}, old));
    }
};

TEST_F(DelaysInFormatOne, WhatRelease1WouldIgnoreIsRefusedAndPostponingWorks) {
    append("in", {"a"});
    must(run_until_idle([&](FileBroker& file) {
        file.subscribe("in",
                       [&](const Record&, Context& context) {
                           seen.add(std::to_string(context.attempt()));
                           return seen.lines().size() < 3 ? postpone(1ms) : ack();
                       })
            .name("s");
    }));
    EXPECT_THAT(seen.lines(), ElementsAre("1", "1", "1"));

    Store store = must(Store::open(path));
    const NewRecord delayed{.key = "in", .payload = "b", .deliver_at = Timestamp{}};
    EXPECT_THAT(error_of(store.append(delayed)).message, HasSubstr("ssctl upgrade"));
    EXPECT_THAT(error_of(pause(store, "s")).message, HasSubstr("ssctl upgrade"));
    EXPECT_THAT(error_of(run_until_idle([&](FileBroker& file) {
                    file.subscribe("in", note()).name("s").shared();
                })).message,
                HasSubstr("ssctl upgrade"));
}

}  // namespace
}  // namespace streamfile::testing::runtime
