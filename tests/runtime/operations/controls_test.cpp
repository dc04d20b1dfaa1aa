// Tests of what an operator can see and do while a subscription runs.

#include <streamfile/operations.hpp>
#include <streamfile/trace.hpp>

#include "engine/io/paused_clock.hpp"
#include "tests/support/runtime_fixture.hpp"

#include <fmt/format.h>

namespace streamfile::testing::runtime {
namespace {

/// The parameter says whether the subscription is shared. Messages that start with `bad` fail for
/// an hour until `is_fixed` is set.
class Controls : public PausedTest, public ::testing::WithParamInterface<bool> {
protected:
    Subscription& subscribe(std::string_view key = "in") {
        Subscription& subscription = file.subscribe(key, [this](const Record& record) {
            if (record.payload == "later" && !is_fixed) return postpone(2h);
            if (record.payload.starts_with("bad") && !is_fixed)
                return retry_after(1h).because("down");
            seen.add(record.payload);
            return ack();
        });
        if (GetParam()) subscription.shared();
        return subscription.name("s");
    }
    Store& store() {
        if (!test) start();
        if (!store_) store_ = must(test->store());
        return *store_;
    }
    void publish_later(std::string_view payload, std::chrono::nanoseconds delay) {
        must(store().append({.key = "in", .payload = payload, .deliver_at = began + delay}));
        advance(0s);
    }
    Lines waiting() {
        advance(1s);
        Lines lines;
        must(list_waiting(store(), "s", [&](const WaitingMessage& one) {
            lines.push_back(fmt::format("{} {} {} after {} at {} min {}", one.key, one.sequence,
                                        to_string(one.reason), one.attempts,
                                        (one.due - began) / 1min, one.error));
            return true;
        }));
        return lines;
    }

    const Timestamp began = detail::PausedClock{}.wall();
    bool is_fixed = false;

private:
    std::optional<Store> store_;
};

TEST_P(Controls, APausedSubscriptionCallsNoHandlerUntilItIsResumed) {
    subscribe();
    publish("in", {"bad"});
    EXPECT_TRUE(must(pause(store(), "s")));
    EXPECT_FALSE(must(pause(store(), "s")));
    is_fixed = true;
    publish("in", {"a"});
    advance(2h);
    EXPECT_THAT(seen.lines(), IsEmpty());
    EXPECT_EQ(stats().state, SubscriptionState::paused);
    EXPECT_TRUE(must(subscriptions(store())).at(0).paused);
    EXPECT_TRUE(app.health());

    EXPECT_TRUE(must(resume(store(), "s")));
    advance(1s);
    EXPECT_THAT(sorted(seen.lines()), ElementsAre("a", "bad"));
    EXPECT_EQ(stats().state, SubscriptionState::running);
}

TEST_P(Controls, WaitingMessagesAreListedHurriedAndCancelled) {
    subscribe();
    publish("in", {"bad1", "later", "bad2"});
    publish_later("delayed", 3h);
    EXPECT_THAT(
        waiting(),
        ElementsAre("in 1 retry after 1 at 60 min down", "in 2 postponed after 0 at 120 min ",
                    "in 3 retry after 1 at 60 min down", "in 4 delay after 0 at 180 min "));
    is_fixed = true;
    EXPECT_EQ(must(cancel_waiting(store(), "s", {.sequences = {{3, 3}}})), 1);
    EXPECT_EQ(must(hurry_waiting(store(), "s", {.sequences = {{4, 4}}})), 1);
    EXPECT_THAT(waiting(), SizeIs(2));
    EXPECT_THAT(seen.lines(), ElementsAre("delayed"));
    EXPECT_EQ(must(hurry_waiting(store(), "s")), 2);
    EXPECT_THAT(waiting(), IsEmpty());
    advance(4h);
    EXPECT_THAT(sorted(seen.lines()), ElementsAre("bad1", "delayed", "later"));
}

TEST_P(Controls, ALaneGoesOnOnceItsFirstMessageIsHurriedOrCancelled) {
    subscribe("in.*").retry_in_order().workers(1, Ordering::per_key);
    publish("in.a", {"bad a", "a"});
    publish("in.b", {"bad b", "b"});
    EXPECT_THAT(waiting(), SizeIs(2));
    is_fixed = true;
    EXPECT_EQ(must(cancel_waiting(store(), "s", {.key = "in.b"})), 1);
    EXPECT_THAT(waiting(), SizeIs(1));
    EXPECT_EQ(must(hurry_waiting(store(), "s", {.key = "in.a", .sequences = {{1, 1}}})), 1);
    EXPECT_THAT(waiting(), IsEmpty());
    EXPECT_THAT(seen.lines(), ElementsAre("b", "bad a", "a"));
}

TEST_P(Controls, BadInputIsExplainedAndChangesNothing) {
    subscribe("in.*");
    publish("in.a", {"bad", "a"});
    const Lines before = waiting();
    EXPECT_THAT(error_of(pause(store(), "t")).message,
                HasSubstr(R"(no subscription "t"; it has "s")"));
    const auto refusal = [&](const WaitSelection& selection) {
        return error_of(cancel_waiting(store(), "s", selection)).message;
    };
    EXPECT_THAT(refusal({"in.a", {{1, 1}, {2, 2}}}), HasSubstr("no message with sequence 2"));
    EXPECT_THAT(refusal({.sequences = {{1, 1}}}), HasSubstr("need a key"));
    EXPECT_THAT(refusal({.key = "out"}), HasSubstr("reads in.*"));
    EXPECT_EQ(waiting(), before);
}

TEST_P(Controls, ASeekMovesASubscriptionThatRuns) {
    subscribe();
    publish("in", {"a", "bad", "b"});
    advance(1s);
    must(seek(store(), "s", Position::sequence(3)));
    EXPECT_THAT(waiting(), SizeIs(1));
    EXPECT_THAT(seen.lines(), ElementsAre("a", "b", "b"));

    must(pause(store(), "s"));
    publish("in", {"skipped"});
    EXPECT_EQ(must(seek(store(), "s", Position::end())).cancelled_retries, 1);
    must(resume(store(), "s"));
    publish("in", {"c"});
    advance(2h);
    EXPECT_THAT(seen.lines(), ElementsAre("a", "b", "b", "c"));
}

TEST_P(Controls, ASeekBackKeepsAMessageThatHasJustFallenDue) {
    Subscription& subscription =
        file.subscribe("in",
                       [&, defer = tokens.handler()](const Record& record, Context& context) {
                           if (record.payload == "due" && !is_fixed) return defer(record, context);
                           seen.add(record.payload);
                           return ack();
                       })
            .name("s");
    if (GetParam()) subscription.shared();
    publish_later("due", 1s);
    publish_later("later", 1h);
    publish("in", {"a", "b"});
    advance(2s);
    EXPECT_EQ(must(seek(store(), "s", Position::sequence(4))).cancelled_retries, 0);
    is_fixed = true;
    advance(1s);
    EXPECT_EQ(error_of(tokens.take("due").settle(ack())).code, ErrorCode::conflict);
    advance(2h);
    EXPECT_THAT(sorted(seen.lines()), ElementsAre("a", "b", "b", "due", "later"));
}

TEST_P(Controls, TheOldestUnsettledMessageIsOneThatIsReady) {
    subscribe();
    publish_later("delayed", 1h);
    advance(1min);
    must(pause(store(), "s"));
    EXPECT_EQ(must(oldest_unsettled(store(), "s", began + 1min)), std::nullopt);
    publish("in", {"a"});
    EXPECT_EQ(must(oldest_unsettled(store(), "s", began + 2min)), began + 1min);
}

TEST_P(Controls, ATraceFollowsAMessageThroughRetryDeadLetterAndRedrive) {
    using Kind = TracedRecord::Kind;
    using State = MessageStanding::State;
    subscribe().max_attempts(2).dead_letter("dead");
    publish("in", {"a", "bad"});
    const auto state = [&] {
        advance(1s);
        return must(trace(store(), "in/2")).standings.at(0).state;
    };
    EXPECT_EQ(state(), State::waiting);
    advance(1h);
    EXPECT_EQ(state(), State::given_up);
    must(pause(store(), "s"));
    must(redrive(store(), "dead"));
    EXPECT_EQ(state(), State::unsettled);
    is_fixed = true;
    must(resume(store(), "s"));
    EXPECT_EQ(state(), State::settled);

    const Trace found = must(trace(store(), must(trace(store(), "dead/1")).id));
    std::vector<Kind> kinds;
    for (const TracedRecord& record : found.records) kinds.push_back(record.kind);
    EXPECT_THAT(kinds, ElementsAre(Kind::original, Kind::retry_copy, Kind::dead_letter,
                                   Kind::redriven_copy));
    EXPECT_EQ(error_of(trace(store(), "in/99")).code, ErrorCode::not_found);
    EXPECT_EQ(error_of(trace(store(), "nonsense")).code, ErrorCode::invalid_argument);
}

INSTANTIATE_TEST_SUITE_P(Of, Controls, ::testing::Bool(),
                         [](const auto& one) { return one.param ? "Shared" : "Sole"; });

}  // namespace
}  // namespace streamfile::testing::runtime
