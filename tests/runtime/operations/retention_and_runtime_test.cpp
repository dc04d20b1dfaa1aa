#include "runtime/operations/move_aside.hpp"
#include "tests/runtime/operations/operations_fixture.hpp"

namespace streamfile::testing::runtime {
namespace {

using RetentionAndRuntime = Operations;

TEST_F(RetentionAndRuntime, ConsumedFreesAllButWhatIsUnsettledOrWaits) {
    append("in", {"a", "b"});
    consume(acks, "slow");
    append("in", {"c", "d", "e"});
    consume(puts_off("d"));
    must(set_retention(store, {.consumed = true}));
    EXPECT_THAT(stored("in"), ElementsAre("c", "d", "e"));
    consume(acks, "slow");
    must(apply_retention(store));
    EXPECT_THAT(stored("in"), ElementsAre("d", "e"));
}

TEST_F(RetentionAndRuntime, OnlyTheirOwnKeysPolicyFreesDeadLetters) {
    append("in", {"a"});
    consume(gives_up);
    must(set_retention(store, {.max_bytes = 1, .discard_unread = true}));
    EXPECT_THAT(stored("in"), IsEmpty());
    EXPECT_THAT(stored("dead"), ElementsAre("a"));
    must(set_retention(store, "dead", Retention{.max_bytes = 1}));
    EXPECT_THAT(stored("dead"), IsEmpty());
}

TEST_F(RetentionAndRuntime, AtTheLimitAppendsFailAndSettlementsGoThrough) {
    consume(acks, "slow");
    append_kibs(20);
    must(set_retention(store, {.max_bytes = 16 << 10}));
    const Error refused = error_of(append_kib("more"));
    EXPECT_EQ(refused.code, ErrorCode::no_space);
    EXPECT_THAT(refused.message, HasSubstr(R"(subscription "slow")"));

    must(run_until_idle([&](FileBroker& file) {
        subscribe(file, [](const Record& record, Context& context) {
            if (context.attempt() == 1) return retry();
            if (context.attempt() == 2) return retry_after(1ms);
            if (record.payload.starts_with("7.")) return retry();
            context.publish({"out", record.payload});
            return ack();
        });
    }));
    EXPECT_THAT(stored("in"), SizeIs(20)) << "there is no room for copies";
    EXPECT_THAT(stored("dead"), SizeIs(1));
    EXPECT_EQ(held("out").next, 20);

    EXPECT_THAT(consume(acks, "slow"), SizeIs(20));
    must(append_kib("more"));
}

TEST_F(RetentionAndRuntime, RetriesGoOnWithinALimitThatAnotherSubscriptionHolds) {
    consume(acks, "stopped");
    append("in", Lines(4, std::string(50'000, 'x')));
    must(set_retention(store, {.max_bytes = 1 << 20}));
    for (const auto delay : {0ms, 1ms}) {
        std::atomic<int> calls = 0;
        must(run_until_idle([&](FileBroker& file) {
            const auto handler = [&](const Record& record, Context& context) {
                ++calls;
                EXPECT_EQ(record.headers.find(retry_count).value_or("0"),
                          std::to_string(context.attempt() - 1));
                if (context.attempt() < 40) return retry_after(delay);
                context.set("done", context.get("done").value().value_or("") + "x");
                return ack();
            };
            file.subscribe("in", handler).name(std::to_string(delay.count())).max_attempts(40);
        }));
        EXPECT_EQ(calls, 4 * 40);
        EXPECT_LT(must(overview(store)).stored_bytes(), 1 << 20);
    }
    EXPECT_EQ(must(store.get("done")), "xxxxxxxx");
    EXPECT_EQ(must(subscriptions(store)).at(1).waiting_retries, 0);
}

TEST_F(RetentionAndRuntime, ASubscriberIsToldWhatWasDiscardedAndGoesOn) {
    append("in", {"waits"});
    consume(puts_off("waits"));
    must(hurry_waiting(store, "s"));

    append_kibs(20);
    must(set_retention(store, {.max_bytes = 16 << 10, .discard_unread = true}));
    const Sequence floor = held("in").floor;
    ASSERT_GT(floor, 2);
    App next = make_app();
    subscribe(next.broker(FileBroker{path, {.until = Until::idle}}), acks);
    must(next.start());
    must(next.wait());
    EXPECT_EQ(next.stats().at(0).lost, floor - 1);
    EXPECT_EQ(next.stats().at(0).acked, 22 - floor);
    EXPECT_THAT(log.text(), HasSubstr(fmt::format("sequences 2 to {} of key", floor - 1)));
    EXPECT_THAT(log.text(), HasSubstr("sequences 1 to "));
    EXPECT_EQ(stored_subscription().waiting_retries, 0);
}

/// The message "2" waits for an hour, and retention has freed all records of its key.
class MessageAside : public Operations, public ::testing::WithParamInterface<bool> {
protected:
    void SetUp() override {
        for (const char* payload : {"1", "2.secret", "3", "4", "5", "6"}) {
            must(store.append({.key = "in", .payload = payload, .partition_key = {payload, 1}}));
        }
        App app = make_app();
        Subscription& subscription = subscribe(app.broker(FileBroker{path}), puts_off("2"));
        if (GetParam()) subscription.retry_in_order().workers(2, Ordering::per_partition);
        must(app.start());
        seen.wait_for(6);
        must(app.stop());
        must(set_retention(store, {.consumed = true}));
        must(detail::move_all_waits_aside(store));
        must(apply_retention(store));
        ASSERT_THAT(stored("in"), IsEmpty());
        ASSERT_EQ(waiting(), 1);
    }
    [[nodiscard]] std::uint64_t waiting() const { return stored_subscription().waiting_retries; }
};

TEST_P(MessageAside, SurvivesARewindThatCannotReachIt) {
    for (const Position position : {Position::beginning(), Position::time(Timestamp{}),
                                    Position::last(100), Position::sequence(7)}) {
        EXPECT_EQ(must(seek(store, "s", position)).cancelled_retries, 0);
    }
    must(hurry_waiting(store, "s"));
    must(run_until_idle([&](FileBroker& file) { subscribe(file, acks); }));
    EXPECT_EQ(seen.lines().back(), "2#2");
}

TEST_P(MessageAside, IsCancelledByASeekToTheEnd) {
    EXPECT_EQ(must(seek(store, "s", Position::end())).cancelled_retries, 1);
    EXPECT_EQ(waiting(), 0);
}

TEST_P(MessageAside, KeepsItsKeyFromBeingRemovedUnlessItIsDiscarded) {
    for (const char* pattern : {"in", "i*"}) {
        EXPECT_EQ(error_of(remove_key(store, pattern)).code, ErrorCode::conflict);
    }
    must(remove_key(store, "other*"));
    EXPECT_EQ(
        must(remove_key(store, "in", {.discard_unread = true, .dry_run = true})).cancelled_messages,
        1);
    EXPECT_EQ(waiting(), 1);
    EXPECT_EQ(must(remove_key(store, "in", {.discard_unread = true})).cancelled_messages, 1);
    EXPECT_EQ(waiting(), 0);
    must(compact(store));
    EXPECT_THAT(read_file(path), Not(HasSubstr("secret")));
}

TEST_P(MessageAside, IsPurgedOnlyIfItLiesBeforeTheBound) {
    for (const Position before : {Position::beginning(), Position::sequence(2), Position::last(5),
                                  Position::time(Timestamp{})}) {
        must(purge(store, "in", {.before = before, .discard_unread = true}));
        EXPECT_EQ(waiting(), 1);
    }
    for (const Position before : {Position::sequence(3), Position::last(4),
                                  Position::time(std::chrono::system_clock::now())}) {
        EXPECT_EQ(error_of(purge(store, "in", {.before = before})).code, ErrorCode::conflict);
    }
}
INSTANTIATE_TEST_SUITE_P(AsACopyAndInOrder, MessageAside, ::testing::Bool());

TEST_F(RetentionAndRuntime, APurgedRetryNoLongerHoldsItsLane) {
    append("in", {"waits"});
    App app = make_app();
    subscribe(app.broker(FileBroker{path}), puts_off("waits")).retry_in_order();
    must(app.start());
    eventually([&] { return stored_subscription().waiting_retries == 1; });
    must(purge(store, "in", {.discard_unread = true}));
    append("in", {"next"});
    seen.wait_for(2);
    EXPECT_THAT(seen.lines(), ElementsAre("waits#1", "next#1"));
}

TEST_F(RetentionAndRuntime, APurgedMessageThatAMemberIsHandlingIsNotRetried) {
    append("in", {"a"});
    Tokens tokens;
    App app = make_app();
    subscribe(app.broker(FileBroker{path}),
              [&](const Record& record, Context& context) {
                  return context.attempt() == 1 ? retry() : tokens.handler()(record, context);
              })
        .retry_in_order()
        .shared();
    must(app.start());
    Token token = tokens.take("a");
    EXPECT_EQ(must(purge(store, "in", {.discard_unread = true})).cancelled_messages, 1);
    (void)token.settle(retry_after(1h));
    must(app.stop());
    EXPECT_EQ(stored_subscription().waiting_retries, 0);
}

/// The subscription reads a pattern. The parameters say whether its retries are in order, and
/// whether the message that it retries was a delayed one.
class Rewind : public Operations, public ::testing::WithParamInterface<std::tuple<bool, bool>> {
protected:
    static bool is_in_order() { return std::get<0>(GetParam()); }
    static bool is_delayed() { return std::get<1>(GetParam()); }

    /// Runs the subscription until it has been called `calls` times in all.
    void run_until(std::size_t calls) {
        App app = make_app();
        Subscription& subscription =
            app.broker(FileBroker{path})
                .subscribe("in.*", [this](const Record& record, Context& context) {
                    seen.add(fmt::format("{}#{}", record.payload, context.attempt()));
                    return puts_off("waits")(record, context);
                });
        subscription.name("s");
        if (is_in_order()) subscription.retry_in_order();
        const bool is_first_run = seen.lines().empty();
        must(app.start());
        if (is_first_run && is_delayed()) {
            eventually([&] { return must(hurry_waiting(store, "s")) > 0; });
        }
        seen.wait_for(calls);
        must(app.stop());
    }
};

TEST_P(Rewind, KeepsTheWaitingMessagesOfQuietKeysAndTheirPlaceInTheLane) {
    NewRecord waits{"in.quiet", "waits"};
    if (is_delayed()) waits.deliver_at = std::chrono::system_clock::now() + 1h;
    must(store.append(waits));
    const Timestamp since = std::chrono::system_clock::now();
    append("in.busy", {"a"});
    run_until(2);
    EXPECT_EQ(must(seek(store, "s", Position::time(since))).cancelled_retries, 0);
    append("in.quiet", {"behind"});
    append("in.busy", {"b"});
    const Lines early = is_in_order() ? Lines{"a#1", "b#1"} : Lines{"a#1", "b#1", "behind#1"};
    run_until(2 + early.size());
    const Lines so_far = seen.lines();
    EXPECT_EQ(sorted({so_far.begin() + 2, so_far.end()}), early);
    must(hurry_waiting(store, "s"));
    run_until(6);
    EXPECT_EQ(seen.lines().at(so_far.size()), "waits#2");
}
INSTANTIATE_TEST_SUITE_P(InOrderAndDelayed, Rewind,
                         ::testing::Combine(::testing::Bool(), ::testing::Bool()));

}  // namespace
}  // namespace streamfile::testing::runtime
