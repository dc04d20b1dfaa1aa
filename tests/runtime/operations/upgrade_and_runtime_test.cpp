#include "tests/runtime/operations/operations_fixture.hpp"

namespace streamfile::testing::runtime {
namespace {

/// An app runs a subscription in a file of format 1, and holds the token of the message "a".
class UpgradeUnderAnApp : public Operations {
protected:
    void SetUp() override {
        path = directory / "old.ss";
        detail::Environment old;
        old.tuning.format = detail::Format::one;
        store = must(detail::Handle::open(path, {}, old));
        append("in", {"a"});
        subscribe(first.broker(FileBroker{path}), tokens.handler());
        must(first.start());
        eventually([&] { return tokens.size() == 1; });
    }

    /// Lets a second app take over, as a deleted lock file allows, and ack the message.
    void take_over() {
        ASSERT_TRUE(std::filesystem::remove(path.string() + ".lock"));
        consume([](const Record&, Context& context) {
            context.publish("out", "second");
            return ack();
        });
    }

    void pause_and_resume() {
        must(pause(store, "s"));
        must(resume(store, "s"));
    }

    Result<void> finish_first() {
        Token token = tokens.take("a");
        token.context().publish("out", "first");
        const Result<void> settled = token.settle(ack());
        const Result<void> stopped = first.stop();
        return stopped ? settled : stopped;
    }

    Tokens tokens;
    App first = make_app();
};

TEST_F(UpgradeUnderAnApp, LetsAnOperatorControlItWithoutEndingIt) {
    must(upgrade(store));
    pause_and_resume();
    must(finish_first());
    EXPECT_THAT(stored("out"), ElementsAre("first"));
}

TEST_F(UpgradeUnderAnApp, KeepsItFencedOffIfAnotherHasTakenOver) {
    take_over();
    must(upgrade(store));
    EXPECT_EQ(error_of(finish_first()).code, ErrorCode::conflict);
    EXPECT_THAT(stored("out"), ElementsAre("second"));
}

TEST_F(UpgradeUnderAnApp, KeepsItFencedOffAfterAnOperatorsChangeToo) {
    take_over();
    must(upgrade(store));
    pause_and_resume();
    EXPECT_EQ(error_of(finish_first()).code, ErrorCode::conflict);
    EXPECT_THAT(stored("out"), ElementsAre("second"));
}

}  // namespace
}  // namespace streamfile::testing::runtime
