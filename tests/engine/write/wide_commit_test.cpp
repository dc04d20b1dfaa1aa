#include "tests/support/catalog_fixture.hpp"

#include <thread>

namespace streamfile::testing {
namespace {

using ::testing::IsEmpty;

Batch wide_batch(int round) {
    Batch batch;
    for (int number = 0; number < 300; ++number) {
        batch.add({.key = numbered_key(number % 200),
                   .payload = std::to_string(round),
                   .idempotency_key = fmt::format("{}.{}", round, number % 299)});
        batch.set(numbered_key(number), std::to_string(round));
    }
    return batch;
}

TEST_P(Engine, AWideCommitLandsWholeOrNotAtAllAndOnlyOnce) {
    tuning = small_catalog;
    tuning.wide_commit_names = 40;
    Store store = open();
    const Committed first = must(store.commit(wide_batch(1)));
    EXPECT_EQ(first.sequences.at(199), 1U);
    EXPECT_EQ(first.sequences.at(200), 2U);
    EXPECT_THAT(first.duplicates, IsEmpty());

    Batch refused = wide_batch(2);
    refused.require(numbered_key(0), "2");
    EXPECT_EQ(store.commit(refused).error().code, ErrorCode::conflict);
    refused = wide_batch(2);
    refused.add({.key = numbered_key(0), .expected_last = 2});
    EXPECT_EQ(store.submit(refused).error().code, ErrorCode::conflict);
    must(store.set(numbered_key(7), "changed"));
    const Committed again = must(must(open().submit(wide_batch(1))).wait());
    EXPECT_EQ(again.sequences, first.sequences);
    EXPECT_EQ(again.duplicates.size(), 300U);

    const Store reopened = open({.read_only = true});
    EXPECT_EQ(must(reopened.get(numbered_key(7))), "changed");
    EXPECT_EQ(must(reopened.get(numbered_key(299))), "1");
    Reader all = must(reopened.read_all());
    const Timestamp time = must(all.next()).value().timestamp;
    std::size_t count = 1;
    for (; const auto record = must(all.next()); ++count) EXPECT_EQ(record->timestamp, time);
    EXPECT_EQ(count, 300U);
    EXPECT_EQ(must(info(reopened)).torn_tail_bytes, 0U);
    EXPECT_THAT(damage(), IsEmpty());
}

TEST_P(Engine, NoThreadSeesAPartOfAWideCommit) {
    tuning = small_catalog;
    tuning.wide_commit_names = 40;
    Store store = open();
    const Store follower = open({.read_only = true});
    const auto watch = [](const std::stop_token& stop, const Store& watched) {
        while (!stop.stop_requested()) ASSERT_EQ(must(summary(watched)).records % 300, 0U);
    };
    const std::array watchers{std::jthread{watch, store}, std::jthread{watch, follower},
                              std::jthread{watch, follower}};
    for (int round = 0; round < 10; ++round) must(store.commit(wide_batch(round)));
    EXPECT_EQ(must(summary(follower)).records, 3000U);
}

}  // namespace
}  // namespace streamfile::testing
