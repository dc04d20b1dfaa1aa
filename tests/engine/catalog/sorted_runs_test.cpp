#include <streamfile/maintenance.hpp>

#include "tests/support/catalog_fixture.hpp"

#include <random>

// Tests of a catalog that is too large for memory, and so lies in sorted runs.
namespace streamfile::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

TEST_P(Engine, KeysAndValuesAgreeWithAMapThroughSpillsMergesAndSeveralWriters) {
    tuning = small_catalog;
    std::mt19937 random{7};
    std::array writers{open_without_threads(), open_without_threads()};
    const Store follower = open({.read_only = true});
    Values values;
    std::map<std::string, Sequence> lasts;
    bool has_seen_merge_under_way = false;
    for (int round = 0; round < 1500; ++round) {
        Store& store = writers.at(random() % 2);
        const std::string key = numbered_key(random() % 300);
        const std::string name = fmt::format("name {}", random() % 500);
        Batch batch;
        batch.add({.key = key, .payload = "x", .expected_last = lasts[key]++});
        batch.require(name, values.contains(name) ? std::optional{values[name]} : std::nullopt);
        if (random() % 3 == 0) {
            batch.erase(name);
            values.erase(name);
        } else {
            batch.set(name, values[name] = noise(random(), random() % 300));
        }
        must(store.commit(batch, Durability::written));
        if (random() % 100 == 0) store = open_without_threads();
        if (round == 1000) must(compact(store));
        const detail::RunList runs = runs_of(store);
        // There are about 200 spills. How the runs merge depends a little on their times and salts.
        ASSERT_LE(runs.size(), 16U);
        for (const auto& listed : runs) has_seen_merge_under_way |= listed.merge.has_value();
        if (round % 50 != 0) continue;
        ASSERT_EQ(values_of(follower), values);
        ASSERT_EQ(keys_of(follower).size(), lasts.size());
    }
    EXPECT_TRUE(has_seen_merge_under_way);
    for (const auto& [key, last] : lasts) ASSERT_EQ(drain(follower.read(key)).size(), last);
    const FileInfo described = must(summary(follower));
    EXPECT_EQ(described.key_count, lasts.size());
    EXPECT_EQ(described.records, 1500U);
    EXPECT_THAT(damage(), IsEmpty());
}

TEST_P(Engine, ErasedAndExpiredNamesLeaveInMerges) {
    tuning = small_catalog;
    Store store = open_paused({.durability = Durability::written});
    for (int number = 0; number < 2000; ++number) {
        Batch batch;
        batch.set(fmt::format("brief {}", number), noise(number, 1000), std::chrono::seconds{5});
        batch.set(fmt::format("erased {}", number), noise(number, 1000));
        batch.erase(fmt::format("erased {}", number - 10));
        must(store.commit(batch));
        clock->sleep_until(clock->now() + std::chrono::seconds{1});
    }
    EXPECT_EQ(values_of(store).size(), 14U);
    std::uint64_t size_bytes = 0;
    for (const auto& listed : runs_of(store)) size_bytes += listed.run.size_bytes;
    EXPECT_LT(size_bytes, 1'000'000U);
    EXPECT_THAT(damage(), IsEmpty());
}

TEST_P(Engine, ThePagesOfMergedRunsAreFreedWithoutAPolicyAndUnderACursor) {
    tuning.spill_names = 64;
    Store store = open_paused({.durability = Durability::written});
    const auto set_all = [&](int round) {
        for (int number = 0; number < 500; ++number) {
            must(store.set(numbered_key(number), noise(round, 4000)));
        }
    };
    set_all(0);
    auto cursor = must(open({.read_only = true}).scan());
    ASSERT_EQ(must(cursor.next()).value().name, numbered_key(0));
    const Store idle = open({.read_only = true});
    for (int round = 1; round <= 12; ++round) {
        set_all(round);
        pass_time(store, std::chrono::seconds{2});
    }
    EXPECT_LT(disk_bytes(), 32 * detail::mib);
    for (int number = 1; number < 500; ++number) {
        ASSERT_EQ(must(cursor.next()).value().name, numbered_key(number));
    }
    EXPECT_FALSE(must(cursor.next()));
    // This handle has not caught up, so it still lists runs whose pages are gone.
    EXPECT_EQ(must(detail::Access::handle(idle).value(numbered_key(7))), noise(12, 4000));
    EXPECT_THAT(damage(), IsEmpty());
}

TEST_P(Engine, CursorsAndReadersGoOnThroughACompaction) {
    tuning = small_catalog;
    Store store = open();
    append_to_keys(store, 0, 200);
    auto keys = must(open({.read_only = true}).keys("key.*"));
    ASSERT_EQ(must(keys.next()).value().key, numbered_key(0));
    Reader reader = must(open({.read_only = true}).read_matching("*.01*9"));
    must(compact(store));
    for (int number = 1; number < 200; ++number) {
        ASSERT_EQ(must(keys.next()).value().key, numbered_key(number));
    }
    must(store.append("new.0109", "y"));
    const Lines lines = drain(reader);
    EXPECT_EQ(lines.size(), 11U);
    EXPECT_EQ(lines.back(), "new.0109 1 y");
}

TEST_P(Engine, FollowingAWriterReadsNoPageForKeysThatAreNotWanted) {
    tuning = small_catalog;
    Store store = open_without_threads();
    append_to_keys(store, 0, 200);
    const Store follower = open({.read_only = true});
    std::vector<detail::FrameInfo> pages = frames(detail::FrameInfo::Kind::pages);
    append_to_keys(store, 0, 200);
    disk->before_read = [&](std::uint64_t offset_bytes) {
        for (const detail::FrameInfo& frame : pages) {
            EXPECT_FALSE(offset_bytes - frame.offset_bytes < frame.size_bytes);
        }
    };
    must(detail::Access::handle(follower).refresh());
    disk->before_read = [](std::uint64_t) {};
    EXPECT_EQ(range_of(follower, numbered_key(199)).next, 3U);
}

/// Flips a byte of the last leaf in the file that holds `text`.
void damage_page(const std::filesystem::path& path, std::span<const detail::FrameInfo> pages,
                 std::string_view text) {
    std::string bytes = read_file(path);
    for (const detail::FrameInfo& frame : pages) {
        const std::size_t at = bytes.find(text, frame.offset_bytes);
        if (at < frame.offset_bytes + frame.size_bytes) bytes[at] ^= 1;
    }
    write_file(path, bytes);
}

TEST_P(Engine, AKeyOnADamagedPageIsReportedAndNeverGetsASequenceTwice) {
    tuning = small_catalog;
    {
        Store store = open();
        for (int count = 0; count < 3; ++count) must(store.append("key.0100-gone", "x"));
        must(purge(store, "key.0100-gone"));
        must(compact(store));
        append_to_keys(store, 0, 200);
    }
    damage_page(path, frames(detail::FrameInfo::Kind::pages), "-gone");
    Store store = open();
    EXPECT_EQ(code_of(store.append("key.0100-gone", "y")), ErrorCode::damaged);
    EXPECT_THAT(drain(store.read("key.0100-gone")), ElementsAre("lost"));
    EXPECT_THAT(damage(), Contains(HasSubstr("is lost, with names")));
    EXPECT_EQ(code_of(compact(store)), ErrorCode::damaged);
    // Merges go on around the damaged run, and do not hide its damage.
    append_to_keys(store, 200, 1000);
    EXPECT_LE(runs_of(store).size(), 16U);
    EXPECT_EQ(code_of(store.append("key.0100-gone", "y")), ErrorCode::damaged);

    EXPECT_EQ(must(repair(store, directory / "copy")).saved_records, 1000U);
    path = directory / "copy";
    Store repaired = open();
    must(compact(repaired));
    EXPECT_GT(must(repaired.append("key.0100-gone", "y")).sequence, 3U);
    EXPECT_EQ(must(repaired.append(numbered_key(900), "y")).sequence, 2U);
    EXPECT_THAT(damage(), IsEmpty());
}

TEST_P(Engine, AValueOnADamagedPageDoesNotFallBackOnAnOlderOne) {
    tuning = small_catalog;
    {
        Store store = open();
        must(store.set("name", "the older value"));
        append_to_keys(store, 0, 100);
        must(store.set("name", "the newer value"));
        append_to_keys(store, 100, 116);
    }
    damage_page(path, frames(detail::FrameInfo::Kind::pages), "the newer value");
    Store store = open();
    EXPECT_THAT(store.get("name").error().message, HasSubstr("may have held value \"name\""));
    auto cursor = must(store.scan());
    EXPECT_EQ(code_of(cursor.next()), ErrorCode::damaged);
    EXPECT_FALSE(must(cursor.next()));
    EXPECT_GT(must(repair(store, directory / "copy")).lost_state_changes, 0U);
    must(store.set("name", "the third"));
    EXPECT_EQ(must(store.get("name")), "the third");
}

}  // namespace
}  // namespace streamfile::testing
