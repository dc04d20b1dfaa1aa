#include "tests/runtime/operations/operations_fixture.hpp"
#include "tests/support/process.hpp"

namespace streamfile::testing::runtime {
namespace {

using CopiesAndRuntime = Operations;

TEST_F(CopiesAndRuntime, AnAppCarriesOnThroughCompactionByAnotherProcess) {
    must(set_retention(store, {.consumed = true}));
    App app = make_app();
    subscribe(app.broker(FileBroker{path, {.retry_payload_bytes = 0}}), puts_off("", 20ms));
    must(app.start());
    Lines expected;
    for (const std::string& number : numbers(5)) {
        must(store.append("in", number));
        expected.insert(expected.end(), {number + "#1", number + "#2"});
        const Finished compacted = run({built("tools/ssctl"), "compact", path});
        ASSERT_EQ(compacted.status, 0) << compacted.err;
    }
    seen.wait_for(expected.size());
    EXPECT_THAT(error_of(unsubscribe(store, "s")).message, HasSubstr("is running"));
    must(app.stop());
    EXPECT_THAT(seen.lines(), ::testing::UnorderedElementsAreArray(expected));
    EXPECT_THAT(consume(), IsEmpty());
}

TEST_F(CopiesAndRuntime, ABackupResumesPositionsRetriesAndRedrives) {
    append("in", {"dies"});
    consume(gives_up);
    must(redrive(store, "dead"));
    append("in", {"waits"});
    consume(puts_off("waits"));
    append("in", {"new"});
    const auto waiting = entries("swait/");
    ASSERT_THAT(waiting, SizeIs(1));

    must(backup(store, directory / "backup.ss"));
    go_on_with(directory / "backup.ss");
    EXPECT_THAT(must(redrive(store, "dead")).sent, IsEmpty());
    EXPECT_THAT(consume(), ElementsAre("new#1"));
    EXPECT_EQ(entries("swait/"), waiting);
    must(hurry_waiting(store, "s"));
    must(run_until_idle([&](FileBroker& file) { subscribe(file, acks); }));
    EXPECT_EQ(seen.lines().back(), "waits#2");
}

TEST_F(CopiesAndRuntime, ARepairedFileStopsNoSubscription) {
    append("in", {"waits-spoilt"});
    consume(puts_off("waits"));
    must(hurry_waiting(store, "s"));
    for (const std::string payload : {"before", "unread-spoilt", "after"}) append("in", {payload});
    flip("waits-spoilt");
    flip("unread-spoilt");
    must(repair(store, directory / "repaired.ss"));
    go_on_with(directory / "repaired.ss");

    must(run_until_idle([&](FileBroker& file) { subscribe(file, acks); }));
    EXPECT_THAT(seen.lines(), ElementsAre("waits-spoilt#1", "before#1", "after#1"));
    EXPECT_THAT(log.text(), HasSubstr("lost before it was repaired"));
    EXPECT_EQ(stored_subscription().waiting_retries, 0);
}

}  // namespace
}  // namespace streamfile::testing::runtime
