#include <streamfile/maintenance.hpp>

#include "format/file/entry.hpp"
#include "tests/support/engine_fixture.hpp"

#include <future>

// Tests of a policy's `max_bytes`: commits that are large in relation to it, and producers that
// reach it.
namespace streamfile::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr std::size_t small_limit_bytes = 100'000;

/// Fills the file up to its `max_bytes`, and pins the records so that retention cannot free them.
void fill_to_the_limit(Store& store) {
    must(set_retention(store, {.max_bytes = small_limit_bytes}));
    pin(store, "k", "slow", 1);
    append_noise(store, "k", 2, small_limit_bytes / 2);
}

TEST_P(Engine, ACommitThatItsLimitCannotHoldIsRefusedAndNothingElseIsLost) {
    Store store = open();
    must(set_retention(store, {.max_bytes = small_limit_bytes}));
    must(store.append("k", "a"));
    const Result<Appended> record = store.append("k", noise(1, small_limit_bytes));
    ASSERT_EQ(code_of(record), ErrorCode::limit_exceeded);
    EXPECT_THAT(record.error().message, HasSubstr("limit of 100000 bytes"));
    EXPECT_EQ(code_of(store.submit(noise_batch("k", 1, 200, 1000))), ErrorCode::limit_exceeded);
    Batch many_keys;
    while (many_keys.size() < 2000) many_keys.add(std::to_string(many_keys.size()), "");
    EXPECT_EQ(code_of(store.commit(many_keys)), ErrorCode::limit_exceeded);

    must(store.append("k", "b"));
    must(apply_retention(store));
    EXPECT_THAT(read_all(), ElementsAre("k 1 a", "k 2 b"));
}

TEST_P(Engine, EachLimitCountsItsOwnShareOfACommitAfterCompression) {
    Store store = open({.compression = Compression::zstd});
    must(set_retention(store, "small", Retention{.max_bytes = small_limit_bytes}));
    Batch batch = noise_batch("free", 1, 3, small_limit_bytes);
    batch.add("small", std::string(5 * small_limit_bytes, 'x'));
    must(store.commit(batch));
    batch.add("small", noise(1, small_limit_bytes));
    const Result<Committed> refused = store.commit(batch);
    ASSERT_EQ(code_of(refused), ErrorCode::limit_exceeded);
    EXPECT_THAT(refused.error().message, HasSubstr("key \"small\" of"));
}

TEST_P(Engine, ACommitThatOnlyJustFitsItsLimitOutlivesThoseBeforeIt) {
    constexpr std::size_t size_bytes = small_limit_bytes * 95 / 100;
    Store store = open();
    must(set_retention(store, {.max_bytes = small_limit_bytes}));
    for (const Sequence sequence : {1, 2}) {
        must(store.submit(noise_batch("k", sequence, 1, size_bytes)));
    }
    must(apply_retention(store));
    EXPECT_EQ(check_noise(store.read("k"), size_bytes, 2), 2U);
}

TEST_P(Engine, BesideWhatASubscriptionHoldsTheNewestCommitStaysUntilAnotherNeedsItsRoom) {
    Store store = open();
    must(set_retention(store, {.max_bytes = small_limit_bytes}));
    pin(store, "held", "slow", 1);
    append_noise(store, "held", 9, small_limit_bytes / 10);
    append_noise(store, "k", 1, small_limit_bytes / 5);
    must(apply_retention(store));
    EXPECT_EQ(check_noise(store.read("k"), small_limit_bytes / 5), 1U);
    must(store.append("k", "more"));
    EXPECT_THAT(drain(store.read("k")), ElementsAre("k 2 more"));
}

TEST_P(Engine, OfASettlementThatIsLargerThanALimitTheNewestRecordsStay) {
    Store store = open();
    must(set_retention(store, {.max_bytes = small_limit_bytes}));
    detail::Commit settlement{detail::Purpose::settlement};
    settlement.append(detail::Access::commit(noise_batch("k", 1, 50, 5000)));
    settlement.set(detail::pin_name("in", "s"), detail::encode_numbers({1}));
    must(detail::Access::handle(store).commit(settlement, Durability::durable));
    must(apply_retention(store));
    const Sequence floor = range_of(store, "k").floor;
    EXPECT_THAT(floor, ::testing::AllOf(::testing::Gt(30U), ::testing::Lt(36U)));
    EXPECT_EQ(check_noise(store.read("k"), 5000, floor), 50U);
}

TEST_P(Engine, ItsPurposeAndNotItsEntriesDecideWhetherACommitIsHeldToALimit) {
    Store store = open();
    fill_to_the_limit(store);
    detail::Handle& handle = detail::Access::handle(store);

    detail::Commit publish{detail::Purpose::publish};
    publish.add({"k", "with an entry"});
    publish.set("scount", "1");
    EXPECT_EQ(code_of(handle.commit(publish, Durability::written)), ErrorCode::no_space);
    EXPECT_EQ(must(handle.entry("scount")), std::nullopt);

    detail::Commit settlement{detail::Purpose::settlement};
    settlement.add({"k", "without one"});
    EXPECT_THAT(must(handle.commit(settlement, Durability::written)).sequences, ElementsAre(3));
}

TEST_P(Engine, AProducerThatMayWaitGoesOnOnceTheSubscriptionHasMadeRoom) {
    Store other = open();
    fill_to_the_limit(other);
    Store store = open({.wait_for_space = std::chrono::milliseconds::max()});
    auto appended = std::async(std::launch::async, [&] { return store.append("k", "late"); });
    EXPECT_EQ(appended.wait_for(50ms), std::future_status::timeout);
    pin(other, "k", "slow", 3);
    EXPECT_EQ(must(appended.get()).sequence, 3U);
}

TEST_P(Engine, AProducerWaitsForRoomAsLongAsItSaidAndNeverForWhatCannotFit) {
    Store store = open_paused({.wait_for_space = 30s});
    fill_to_the_limit(store);
    const detail::Instant start = clock->now();
    EXPECT_EQ(code_of(store.append("k", noise(1, small_limit_bytes))), ErrorCode::limit_exceeded);
    EXPECT_EQ(clock->now(), start);
    EXPECT_EQ(code_of(store.submit(noise_batch("k", 3, 1, 1))), ErrorCode::no_space);
    EXPECT_EQ(clock->now() - start, 30s);
}

TEST_P(Engine, ClosingTheStoreEndsAWaitForRoom) {
    Store store = open({.wait_for_space = 1h});
    fill_to_the_limit(store);
    auto appended = std::async(std::launch::async, [&] { return store.append("k", "late"); });
    EXPECT_EQ(appended.wait_for(20ms), std::future_status::timeout);
    must(store.close());
    EXPECT_EQ(code_of(appended.get()), ErrorCode::closed);
}

}  // namespace
}  // namespace streamfile::testing
