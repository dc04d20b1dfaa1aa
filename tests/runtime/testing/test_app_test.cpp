#include "tests/support/runtime_fixture.hpp"

namespace streamfile::testing::runtime {
namespace {

using ATestApp = PausedTest;

TEST_F(ATestApp, GivesAReplayItsRecordsAndKeepsAnAppThatSpinsOrEndsWhenIdleGoing) {
    file.subscribe("in", note()).replay();
    FileBroker& other = app.broker(FileBroker{"other.ss", {.until = Until::idle}});
    other.subscribe("in", note()).spin(1s);
    test = must(TestApp::start(app, {.records = {{"in", "a"}, {"in", "b"}}}));
    EXPECT_EQ(stats().state, SubscriptionState::ended);
    must(test->publish(other, {"in", "c"}));
    EXPECT_THAT(seen.lines(), ElementsAre("a", "b", "c"));
}

TEST_F(ATestApp, TurnsAnEndlessCascadeIntoAnError) {
    file.subscribe("in", [](const Record& record, Context& context) {
        context.publish("in", record.payload);
        return ack();
    });
    test = must(TestApp::start(app, {.max_deliveries = 100}));
    EXPECT_EQ(error_of(test->publish("in", "a")).code, ErrorCode::limit_exceeded);
    EXPECT_FALSE(std::filesystem::exists("unused.ss"));
}

}  // namespace
}  // namespace streamfile::testing::runtime
