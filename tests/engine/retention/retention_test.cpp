#include <streamfile/maintenance.hpp>

#include "engine/retention/plan.hpp"
#include "engine/write/writer.hpp"
#include "format/file/entry.hpp"
#include "tests/support/engine_fixture.hpp"

// Tests of which records each policy frees.
namespace streamfile::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr std::size_t record_bytes = 1000;
constexpr std::uint64_t limit_bytes = 100'000;

/// Appends to `key` until an append fails, and returns the error.
Error fill(Store& store, std::string_view key) {
    for (Sequence next = range_of(store, key).next; next < 1000; ++next) {
        const auto appended =
            store.commit(noise_batch(key, next, 1, record_bytes), Durability::written);
        if (!appended) return appended.error();
    }
    throw std::runtime_error{"the limit was never met"};
}

void append_at(Store& store, std::string_view key, Timestamp time) {
    Batch batch;
    batch.add({.key = key, .payload = "x", .timestamp = time});
    must(store.commit(batch));
}

TEST_P(Engine, WithNoPolicyNothingIsFreed) {
    Store store = open();
    append_noise(store, "k", 50, record_bytes);
    pin(store, "k", "reader", 51);
    must(apply_retention(store));
    must(compact(store));
    EXPECT_EQ(check_noise(store.read("k"), record_bytes), 50U);
}

TEST_P(Engine, PoliciesAreStoredReplacedAndCleared) {
    const Retention by_size{.max_bytes = 5, .discard_unread = true};
    const Retention by_age{.max_age = 7h, .consumed = true};
    Store store = open();
    must(set_retention(store, by_age));
    must(set_retention(store, by_size));
    must(set_retention(store, "k", by_age));
    RetentionPolicies stored = must(retention(open({.read_only = true})));
    EXPECT_EQ(stored.file, by_size);
    EXPECT_THAT(stored.keys, ElementsAre(std::pair{"k", by_age}));

    must(set_retention(store, {}));
    must(clear_retention(store, "k"));
    stored = must(retention(store));
    EXPECT_EQ(stored.file, Retention{});
    EXPECT_THAT(stored.keys, IsEmpty());
}

TEST_P(Engine, ASenselessPolicyIsRefused) {
    Store store = open();
    for (const Retention& policy : {Retention{.max_bytes = 0}, Retention{.max_age = -1s},
                                    Retention{.consumed = true, .discard_unread = true}}) {
        EXPECT_EQ(code_of(set_retention(store, policy)), ErrorCode::invalid_argument);
    }
    EXPECT_EQ(code_of(set_retention(store, "a b", Retention{})), ErrorCode::invalid_argument);
    Store looker = open({.read_only = true});
    EXPECT_EQ(code_of(set_retention(looker, {.consumed = true})), ErrorCode::read_only);
}

TEST_P(Engine, AByteLimitKeepsTheNewestOfAllKeysAndTheirSequences) {
    Store other = open();
    Store store = open();
    must(set_retention(other, {.max_bytes = limit_bytes}));
    for (int round = 0; round < 300; ++round) {
        append_noise(store, round % 3 == 0 ? "a" : "b", 1, record_bytes);
        std::uint64_t held_bytes = 0;
        for (const KeyInfo& key : must(info(store)).keys) held_bytes += key.stored_bytes;
        ASSERT_LT(held_bytes, limit_bytes + 2 * record_bytes);
        ASSERT_GE(held_bytes, std::min(limit_bytes * 3 / 4, round * record_bytes));
    }
    must(store.close());
    store = open();
    EXPECT_EQ(check_noise(store.read("a"), record_bytes, range_of(store, "a").floor), 100U);
    EXPECT_EQ(check_noise(store.read("b"), record_bytes, range_of(store, "b").floor), 200U);
    EXPECT_NEAR(2 * static_cast<double>(range_of(store, "a").floor),
                static_cast<double>(range_of(store, "b").floor), 3);
    EXPECT_THAT(damage(), IsEmpty());
}

TEST_P(Engine, AtTheLimitAppendsNameTheSubscriptionInTheWayAndSettlementsPass) {
    Store store = open();
    must(set_retention(store, {.max_bytes = limit_bytes}));
    pin(store, "k", "quick", 90);
    pin(store, "k", "slow", 1);
    const Error error = fill(store, "k");
    EXPECT_EQ(error.code, ErrorCode::no_space);
    EXPECT_THAT(error.message, AllOf(HasSubstr("\"slow\""), HasSubstr("100000 bytes")));
    EXPECT_EQ(code_of(store.submit(noise_batch("k", 1, 1, 1))), ErrorCode::no_space);
    const Sequence last = check_noise(store.read("k"), record_bytes);

    detail::Commit settlement{detail::Purpose::settlement};
    settlement.add({.key = "out", .payload = "done"});
    settlement.set(detail::pin_name("k", "slow"), detail::encode_numbers({6}));
    must(detail::Access::handle(store).commit(settlement, Durability::durable));
    append_noise(store, "k", 1, record_bytes);
    EXPECT_EQ(check_noise(store.read("k"), record_bytes, 6), last + 1);
}

TEST_P(Engine, DiscardingUnreadRecordsTellsTheReaderWhatItMissed) {
    Store store = open();
    pin(store, "k", "slow", 1);
    for (int i = 0; i < 3; ++i) append_at(store, "k", Timestamp{});
    Reader one = must(open({.read_only = true}).read("k", Position::sequence(2)));
    must(store.append("k", "d"));
    must(set_retention(store, {.max_age = 1h}));
    EXPECT_EQ(range_of(store, "k").floor, 1U);
    must(set_retention(store, {.max_age = 1h, .discard_unread = true}));
    must(compact(store));
    EXPECT_THAT(drain(one), ElementsAre("freed k 2-3", "k 4 d"));
    EXPECT_THAT(drain(store.read("k", Position::sequence(1))), ElementsAre("freed k 1-3", "k 4 d"));
    EXPECT_THAT(drain(store.read("k", Position::time({}))), ElementsAre("k 4 d"));
    EXPECT_THAT(read_all(), ElementsAre("k 4 d"));
}

TEST_P(Engine, ConsumedFreesWhatAllSubscriptionsHaveSettledAndWithNoneNothing) {
    Store store = open();
    append_noise(store, "k", 100, record_bytes, 10);
    append_noise(store, "unread", 10, record_bytes);
    pin(store, "k", "first", 75);
    pin(store, "k", "second", 45);
    must(set_retention(store, {.consumed = true}));
    EXPECT_EQ(check_noise(store.read("k"), record_bytes, 45), 100U);
    EXPECT_EQ(check_noise(store.read("unread"), record_bytes), 10U);

    pin(store, "k", "first", 101);
    pin(store, "k", "second", 101);
    must(compact(store));
    EXPECT_THAT(drain(store.read("k")), IsEmpty());
    EXPECT_EQ(must(info(store)).keys.front().stored_bytes, 0U);
    EXPECT_EQ(must(open().append("k", "")).sequence, 101U);
    EXPECT_THAT(damage(), IsEmpty());
}

TEST_P(Engine, AKeptKeyGoesOnlyByAPolicyOfItsOwn) {
    Store store = open();
    detail::Commit commit{detail::Purpose::metadata};
    commit.set(detail::entry_name(detail::Space::exempt, "dead"), "");
    must(detail::Access::handle(store).commit(commit, Durability::durable));
    for (const char* key : {"dead", "exempt", "plain"}) append_at(store, key, Timestamp{});
    must(set_retention(store, "exempt", {}));
    must(set_retention(store, {.max_age = 1h}));
    EXPECT_THAT(read_all(), ElementsAre("dead 1 x", "exempt 1 x"));
    must(set_retention(store, "dead", Retention{.max_age = 1h}));
    EXPECT_THAT(read_all(), ElementsAre("exempt 1 x"));
}

TEST_P(Engine, APlanSparesKeysThatHaveGainedASubscriptionOrADeadLetterSince) {
    Store store = open_without_threads();
    detail::Handle& handle = detail::Access::handle(store);
    must(set_retention(store, {.max_age = 1h}));
    for (const char* key : {"dead", "plain", "subscribed"}) append_at(store, key, Timestamp{});
    detail::RetentionPlan plan = must(detail::make_plan(*must(handle.live())->current()));
    ASSERT_EQ(plan.raises.size(), 3U);

    pin(store, "subscribed", "late", 1);
    detail::Commit commit{detail::Purpose::metadata};
    commit.set(detail::entry_name(detail::Space::exempt, "dead"), "");
    must(handle.commit(commit, Durability::written));
    must(must(handle.writer())->exclusively([&](detail::Appender& appender) {
        return detail::write_floors(plan, appender);
    }));
    EXPECT_THAT(read_all(), ElementsAre("dead 1 x", "subscribed 1 x"));
}

TEST_P(Engine, ALimitOnOneKeyLeavesTheOthersAlone) {
    Store store = open();
    must(set_retention(store, "k", Retention{.max_bytes = limit_bytes}));
    pin(store, "k", "slow", 1);
    EXPECT_THAT(fill(store, "k").message, HasSubstr("key \"k\" of"));
    append_noise(store, "other", 200, record_bytes, 10);
    EXPECT_EQ(check_noise(store.read("other"), record_bytes), 200U);
}

TEST_P(Engine, AnIdleWriterFreesRecordsAsTheyComeOfAge) {
    Store store = open_paused();
    must(set_retention(store, {.max_age = 1h}));
    must(store.append("k", "a"));
    pass_time(store, 30min);
    must(store.append("k", "b"));
    pass_time(store, 29min);
    EXPECT_THAT(read_all(), ElementsAre("k 1 a", "k 2 b"));
    pass_time(store, 3min);
    EXPECT_THAT(read_all(), ElementsAre("k 2 b"));
    pass_time(store, 30min);
    EXPECT_THAT(read_all(), IsEmpty());
}

TEST_P(Engine, AnIdleWriterAppliesTheAgeToWhatOthersHaveAppended) {
    Store idle = open_paused();
    must(set_retention(idle, {.max_age = 1h}));
    pass_time(idle, 5h);
    must(open_paused().append("k", "new"));
    must(open_paused().append({.key = "old", .payload = "x", .timestamp = clock->wall() - 50min}));
    pass_time(idle, 12min);
    EXPECT_THAT(read_all(), ElementsAre("k 1 new"));
    pass_time(idle, 50min);
    EXPECT_THAT(read_all(), IsEmpty());
}

TEST_P(Engine, AnIdleWriterTakesUpAShorterAgeAndRestsOnceThereIsNone) {
    Store idle = open_paused();
    must(set_retention(idle, {.max_age = std::chrono::days{30}}));
    pass_time(idle, 1h);
    Store other = open_paused();
    must(set_retention(other, {.max_age = 1min}));
    must(other.append("k", "a"));
    must(other.close());
    pass_time(idle, 3min);
    EXPECT_THAT(read_all(), IsEmpty());

    must(set_retention(idle, {.consumed = true}));
    pass_time(idle, 3min);
    EXPECT_EQ(detail::Access::handle(idle).run_due_work(), detail::Instant::max());
}

TEST_P(Engine, APlainStoreAppliesThePolicyInTheBackgroundAndAtClose) {
    Store store = open();
    must(set_retention(store, {.max_age = 1h}));
    append_at(store, "k", Timestamp{});
    eventually([&] { return read_all().empty(); });
    append_at(store, "k", Timestamp{});
    must(store.close());
    EXPECT_THAT(read_all(), IsEmpty());
}

}  // namespace
}  // namespace streamfile::testing
