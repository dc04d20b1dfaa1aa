#include <streamfile/operations.hpp>

#include "tests/support/runtime_fixture.hpp"

// Subscriptions that are to start at a time which no record has reached.
namespace streamfile::testing::runtime {
namespace {

class StartTimes : public FileTest {
protected:
    void append_at(std::chrono::nanoseconds from_start, std::string_view payload) const {
        must(must(Store::open(path))
                 .append({.key = "in", .payload = payload, .timestamp = start + from_start}));
    }
    void run_from(Position position = Position::beginning()) {
        must(run_until_idle(
            [&](FileBroker& file) { file.subscribe("in", note()).start_at(position); }));
    }
    void seek_to(Position position) const {
        Store store = must(Store::open(path));
        must(seek(store, "app.in", position));
    }

    Timestamp start = std::chrono::system_clock::now() + 1h;
};

TEST_F(StartTimes, ASubscriptionStartsAtTheFirstRecordThatHasTheTime) {
    App app = make_app();
    app.broker(FileBroker{path}).subscribe("in", note()).start_at(Position::time(start));
    must(app.start());
    append("in", {"now"});
    append_at(0ns, "first");
    append("in", {"after it, though earlier"});
    eventually([&] { return stored_subscription().lag == 0; });
    EXPECT_THAT(seen.lines(), ElementsAre("first", "after it, though earlier"));
    EXPECT_THAT(log.text(), HasSubstr("passing over all records until one has the time"));
}

TEST_F(StartTimes, TheTimeHoldsAcrossRestartsUntilItIsReached) {
    run_from(Position::time(start));
    append_at(-1ns, "early");
    run_from();
    append_at(-1ns, "still early");
    append_at(1s, "first");
    run_from();
    append_at(-1h, "after it");
    run_from(Position::time(start));
    EXPECT_THAT(seen.lines(), ElementsAre("first", "after it"));
}

TEST_F(StartTimes, ASeekSetsTheTimeAndALaterOneTakesItBack) {
    run_from();
    seek_to(Position::time(start));
    append_at(-1s, "early");
    append_at(0s, "first");
    run_from();
    seek_to(Position::time(start + 1h));
    seek_to(Position::end());
    append_at(-1s, "next");
    run_from();
    EXPECT_THAT(seen.lines(), ElementsAre("first", "next"));
}

TEST_F(StartTimes, ASubscriptionThatIsMadeAgainHasNone) {
    run_from(Position::time(start));
    Store store = must(Store::open(path));
    must(unsubscribe(store, "app.in"));
    append("in", {"now"});
    run_from();
    EXPECT_THAT(seen.lines(), ElementsAre("now"));
}

TEST_F(StartTimes, AHandlersSeekSetsTheTimeAndKeepsItsOwnRetry) {
    append("in", {"seeker"});
    must(run_until_idle([&](FileBroker& file) {
        file.subscribe("in", [&](const Record& record, Context& context) {
            seen.add(record.payload);
            if (context.attempt() > 1) return ack();
            context.seek(Position::time(start));
            return retry();
        });
    }));
    append_at(-1s, "early");
    append_at(0s, "first");
    run_from();
    EXPECT_THAT(seen.lines(), ElementsAre("seeker", "seeker", "first"));
}

}  // namespace
}  // namespace streamfile::testing::runtime
