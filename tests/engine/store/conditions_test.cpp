#include <streamfile/maintenance.hpp>

#include "tests/support/catalog_fixture.hpp"

// Tests of idempotency keys and `expected_last`.
namespace streamfile::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

NewRecord once(std::string_view key, std::string_view idempotency_key) {
    return {.key = key, .payload = idempotency_key, .idempotency_key = idempotency_key};
}

TEST_P(Engine, ARepeatGetsTheSequenceOfTheFirstWithinItsKeyWhoeverSendsIt) {
    tuning = small_catalog;
    Store store = open();
    must(store.append("k", "plain"));
    EXPECT_THAT(must(store.append(once("k", "a"))), FieldsAre(2, false));
    EXPECT_THAT(must(store.append(once("other", "a"))), FieldsAre(1, false));
    EXPECT_THAT(must(open().append(once("k", "a"))), FieldsAre(2, true));
    append_to_keys(store, 0, 100);
    must(purge(store, "k"));
    must(compact(store));
    must(store.close());
    EXPECT_THAT(must(open().append(once("k", "a"))), FieldsAre(2, true));
    EXPECT_EQ(range_of(store, "k").next, 3U);
}

TEST_P(Engine, ABatchLeavesOutItsRepeatsEvenOfItsOwnRecords) {
    Store store = open();
    must(store.append(once("k", "a")));
    Batch batch;
    for (const char* id : {"b", "a", "c", "b"}) batch.add(once("k", id));
    EXPECT_THAT(must(store.commit(batch)), FieldsAre(ElementsAre(2, 1, 3, 2), ElementsAre(1, 3)));
    EXPECT_THAT(read_all(), ElementsAre("k 1 a", "k 2 b", "k 3 c"));
}

TEST_P(Engine, ACommitThatIsSentAgainWinsOverItsOwnConditionsAndChangesNothing) {
    Store store = open();
    Batch batch;
    batch.add({.key = "k", .payload = "x", .idempotency_key = "a", .expected_last = 0});
    batch.require("count", std::nullopt);
    batch.set("count", "1");
    must(store.commit(batch));
    must(store.set("count", "2"));
    EXPECT_THAT(must(store.commit(batch)), FieldsAre(ElementsAre(1), ElementsAre(0)));
    EXPECT_EQ(must(store.get("count")), "2");
}

TEST_P(Engine, AnIdempotencyKeyIsForgottenAfterItsWindow) {
    Store store = open_paused({.idempotency_window = 1h});
    must(store.append(once("k", "a")));
    pass_time(store, 59min);
    EXPECT_TRUE(must(store.append(once("k", "a"))).duplicate);
    pass_time(store, 1min);
    EXPECT_THAT(must(store.append(once("k", "a"))), FieldsAre(2, false));
    const std::string too_long(limits::idempotency_key_bytes + 1, 'i');
    EXPECT_EQ(code_of(store.append(once("k", too_long))), ErrorCode::limit_exceeded);
}

TEST_P(Engine, ADurableRepeatSyncsAFirstRecordThatWasOnlyWritten) {
    Store first = open_without_threads();
    Store second = open();
    must(second.append("k", "so that the handle has synced what it found"));
    for (const bool submits : {false, true}) {
        Batch batch;
        batch.add(once("k", submits ? "a" : "b"));
        must(first.commit(batch, Durability::written));
        if (submits) {
            const Ticket ticket = must(second.submit(batch));
            eventually([&] { return ticket.ready(); });
        } else {
            must(second.commit(batch));
        }
        const FileInfo described = must(summary(second));
        EXPECT_EQ(described.durable_bytes, described.written_bytes);
    }
}

TEST_P(Engine, ARepeatFailsIfItsFirstRecordIsNeverWritten) {
    tuning.defers_submits = true;
    Store store = open_without_threads();
    Batch batch;
    batch.add(once("k", "a"));
    const Ticket first = must(store.submit(batch));
    const Ticket repeat = must(store.submit(batch));
    disk->fail(TappedDisk::Call::write, EIO);
    EXPECT_FALSE(repeat.wait());
    EXPECT_FALSE(first.wait());
    disk->fail(TappedDisk::Call::write, 0);
    EXPECT_THAT(must(store.commit(batch)).duplicates, IsEmpty());
}

TEST_P(Engine, ARepeatIsAnsweredAtAByteLimit) {
    Store store = open();
    must(set_retention(store, {.max_bytes = 10'000}));
    pin(store, "k", "slow", 1);
    must(store.append(once("k", "a")));
    while (store.append("k", noise(0, 1000))) continue;
    EXPECT_EQ(code_of(store.append(once("k", "b"))), ErrorCode::no_space);
    EXPECT_TRUE(must(store.append(once("k", "a"))).duplicate);
}

TEST_P(Engine, ExpectedLastCountsOtherHandlesAndEarlierRecordsOfTheCommit) {
    Store store = open();
    const auto commit = [&](std::initializer_list<std::optional<Sequence>> expected) {
        Batch batch;
        batch.add("other", "x");
        for (const auto last : expected) batch.add({.key = "k", .expected_last = last});
        return store.commit(batch);
    };
    EXPECT_EQ(code_of(commit({1})), ErrorCode::conflict);
    EXPECT_EQ(code_of(commit({0, 0})), ErrorCode::conflict);
    EXPECT_THAT(keys_of(store), IsEmpty());
    must(commit({0, std::nullopt, 2}));
    must(open().append("k", "x"));
    EXPECT_THAT(commit({3}).error().message, HasSubstr("is 4, and not 3"));
    EXPECT_EQ(must(commit({4})).sequences.back(), 5U);
}

}  // namespace
}  // namespace streamfile::testing
