#include "tests/runtime/operations/operations_fixture.hpp"

namespace streamfile::testing::runtime {
namespace {

using SeekFromOutside = Operations;
using Unsubscribe = Operations;

TEST_F(SeekFromOutside, BackGivesEachMessageOnceMoreAndKeepsEarlierRetries) {
    append("in", {"a", "b", "c", "d"});
    // `a` and `d` are retried at once, and their retry copies then become waiting retries. For `c`,
    // the original record becomes the waiting retry.
    consume([](const Record& record, Context& context) {
        if (record.payload == "b") return ack();
        return record.payload == "c" || context.attempt() > 1 ? retry_after(1h) : retry();
    });
    const Moved moved = must(seek(store, "s", Position::sequence(2)));
    EXPECT_EQ(moved.from, 7);
    EXPECT_EQ(moved.cancelled_retries, 2);
    EXPECT_THAT(consume(), ElementsAre("b#1", "c#1", "d#1"));
    EXPECT_EQ(stored_subscription().waiting_retries, 1);
}

TEST_F(SeekFromOutside, MovesThePinEitherWay) {
    append("in", {"a", "b"});
    consume(puts_off("a"));
    append("in", {"c"});
    EXPECT_EQ(must(seek(store, "s", Position::end())).cancelled_retries, 1);
    EXPECT_EQ(stored_subscription().waiting_retries, 0);
    must(seek(store, "s", Position::last(2)));
    must(set_retention(store, {.consumed = true}));
    EXPECT_THAT(stored("in"), ElementsAre("b", "c"));

    EXPECT_THAT(error_of(seek(store, "s", Position::sequence(1))).message,
                HasSubstr("its beginning is now 2"));
    EXPECT_THAT(error_of(seek(store, "s", Position::sequence(5))).message,
                HasSubstr("past the end"));
    EXPECT_THAT(consume(), ElementsAre("b#1", "c#1"));
}

TEST_F(Unsubscribe, LeavesNothingBehind) {
    append_numbers(100);
    consume(puts_off(""));
    append("in", {"a"});
    const Unsubscribed gone = must(unsubscribe(store, "s"));
    EXPECT_EQ(gone.lag, 1);
    EXPECT_EQ(gone.cancelled_retries, 100);
    EXPECT_THAT(entries("s"), IsEmpty());
    EXPECT_THAT(entries("p"), IsEmpty());
    EXPECT_THAT(consume(), SizeIs(101));
}

TEST_F(Unsubscribe, RefusesARunningSubscriptionAndLikeSeekAnUnknownOne) {
    App app = make_app();
    subscribe(app.broker(FileBroker{path}), acks);
    must(app.start());
    for (const Error& error :
         {error_of(unsubscribe(store, "t")), error_of(seek(store, "t", Position::end()))}) {
        EXPECT_EQ(error.code, ErrorCode::not_found);
        EXPECT_THAT(error.message, HasSubstr(R"(no subscription "t"; it has "s")"));
    }
    const Error refusal = error_of(unsubscribe(store, "s"));
    EXPECT_EQ(refusal.code, ErrorCode::conflict);
    EXPECT_THAT(refusal.message, HasSubstr("is running"));
    append("in", {"a"});
    seen.wait_for(1);
    must(app.stop());
}

}  // namespace
}  // namespace streamfile::testing::runtime
