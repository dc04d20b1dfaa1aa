#include <streamfile/maintenance.hpp>

#include "tests/support/catalog_fixture.hpp"

// Tests of `purge` and `remove_key`.
namespace streamfile::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::_;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

TEST_P(Engine, APurgeFreesMatchingKeysAndACompactionTakesTheirBytesOutOfTheFile) {
    for (const auto format : {detail::Format::one, detail::Format::two}) {
        std::filesystem::remove(path);
        tuning.format = format;
        Store store = open();
        Batch batch;
        for (const char* key : {"user.1", "user.2", "other"}) {
            for (const char* payload : {"secret", "public"})
                batch.add(key, key + std::string{payload});
        }
        must(store.commit(batch));
        Reader reader = must(store.read("user.1"));
        EXPECT_THAT(must(purge(store, "user.*", {.before = Position::sequence(2)})),
                    FieldsAre(2, 2, _, 0));
        must(compact(store));
        EXPECT_THAT(drain(reader), ElementsAre("freed user.1 1-1", "user.1 2 user.1public"));
        EXPECT_THAT(read_file(path), Not(HasSubstr("user.1secret")));
        EXPECT_THAT(read_file(path), HasSubstr("othersecret"));
        EXPECT_THAT(must(purge(store, "user.1")), FieldsAre(1, 1, _, 0));
        EXPECT_THAT(keys_of(store), ElementsAre("other", "user.1", "user.2"));
        EXPECT_THAT(damage(), IsEmpty());
    }
}

TEST_P(Engine, APurgeByTimeStopsAtTheFirstRecordOfThatTime) {
    Store store = open_paused({.compression = Compression::zstd});
    Batch batch;
    for (int second = 0; second < 50; ++second) {
        batch.add({.key = "k", .payload = "compressible", .timestamp = Timestamp{second * 1s}});
    }
    must(store.commit(batch));
    EXPECT_EQ(must(purge(store, "k", {.before = Position::time(Timestamp{10s})})).records, 10U);
    const std::uint64_t before_bytes = must(summary(store)).stored_bytes;
    must(compact(store));
    EXPECT_LE(must(summary(store)).stored_bytes, before_bytes);
    EXPECT_EQ(must(must(store.read("k")).next()).value().timestamp, Timestamp{10s});
}

TEST_P(Engine, APurgeOfWhatASubscriptionNeedsFreesNothingUnlessToldOtherwise) {
    tuning = small_catalog;
    Store store = open();
    append_to_keys(store, 0, 50);
    pin(store, numbered_key(48), "done", 2);
    pin(store, numbered_key(49), "slow", 1);
    for (const auto call : {purge, remove_key}) {
        const Error error = call(store, "key.*", {}).error();
        EXPECT_EQ(error.code, ErrorCode::conflict);
        EXPECT_THAT(error.message, HasSubstr("subscription \"slow\" still needs sequence 1"));
    }
    Store looker = open({.read_only = true});
    EXPECT_EQ(must(purge(looker, "*", {.discard_unread = true, .dry_run = true})).records, 50U);
    EXPECT_EQ(read_all().size(), 50U);
    EXPECT_EQ(must(purge(store, "*", {.discard_unread = true})).records, 50U);
    EXPECT_THAT(read_all(), IsEmpty());
    EXPECT_EQ(code_of(purge(store, "a b*")), ErrorCode::invalid_argument);
}

TEST_P(Engine, ARemovedKeyIsOutOfUseButNeverRepeatsASequence) {
    tuning = small_catalog;
    tuning.keys_in_file = 100;
    Store store = open();
    for (int round = 0; round < 2; ++round) append_to_keys(store, 0, 100);
    EXPECT_EQ(code_of(store.append("more", "x")), ErrorCode::limit_exceeded);
    EXPECT_THAT(must(remove_key(store, "key.*7")), FieldsAre(10, 20, _, 0));
    EXPECT_THAT(keys_of(store, "*7"), IsEmpty());
    EXPECT_THAT(keys_of(store, numbered_key(7)), IsEmpty());
    must(store.append("more", "x"));
    must(compact(store));
    store = open();
    EXPECT_EQ(must(info(store)).keys.size(), 91U);
    EXPECT_EQ(must(summary(store)).key_count, 91U);
    EXPECT_EQ(must(store.append({.key = numbered_key(7), .expected_last = 0})).sequence, 3U);
    EXPECT_EQ(must(store.append({.key = numbered_key(17), .expected_last = 2})).sequence, 3U);
    EXPECT_EQ(must(summary(open())).key_count, 93U);
    EXPECT_THAT(damage(), IsEmpty());
}

}  // namespace
}  // namespace streamfile::testing
