#include <streamfile/maintenance.hpp>

#include "engine/diagnostics/progress.hpp"
#include "tests/support/catalog_fixture.hpp"
#include "tests/support/fork.hpp"

#include <sched.h>
#include <sys/mount.h>
#include <fstream>
#include <thread>

// Tests of retention in a file that has too many keys to look at each, and of commit times.
namespace streamfile::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::StartsWith;

TEST_P(Engine, AByteLimitOverManyKeysFreesTheOldestDownToItsTarget) {
    tuning = small_catalog;
    Store store = open_paused();
    must(set_retention(store, {.max_bytes = 100'000}));
    must(set_retention(store, numbered_key(1), {}));
    for (int round = 0; round < 60; ++round) {
        append_to_keys(store, 10 * round, 10 * round + 10, 400);
        pass_time(store, 2s);
        const std::uint64_t held_bytes = must(summary(store)).stored_bytes;
        ASSERT_LT(held_bytes, 101'000U);
        ASSERT_GE(held_bytes, std::min(87'000, 4000 * round));
    }
    const Lines kept = read_all();
    EXPECT_THAT(kept.front(), StartsWith(numbered_key(1)));
    EXPECT_THAT(kept.at(1), StartsWith(numbered_key(601 - kept.size())));
    EXPECT_THAT(damage(), IsEmpty());
}

TEST_P(Engine, RetentionComesBackForWhatAPinOrAPolicyOnceKept) {
    tuning = small_catalog;
    Store store = open_paused();
    must(set_retention(store, {.max_age = 1h}));
    must(set_retention(store, numbered_key(0), {}));
    for (const int number : {1, 2}) pin(store, numbered_key(number), "slow", 1);
    append_to_keys(store, 0, 100);
    pass_time(store, 2h);
    EXPECT_EQ(read_all().size(), 3U);

    pin(store, numbered_key(1), "slow", 2);
    pass_time(store, 2min);
    EXPECT_EQ(read_all().size(), 2U);
    detail::Commit unsubscribe{detail::Purpose::metadata};
    unsubscribe.erase(detail::pin_name(numbered_key(2), "slow"));
    must(detail::Access::handle(store).commit(unsubscribe, Durability::written));
    pass_time(store, 2min);
    EXPECT_EQ(read_all().size(), 1U);
    must(clear_retention(store, numbered_key(0)));
    EXPECT_THAT(read_all(), IsEmpty());
}

TEST_P(Engine, ManyKeysExpireInOrderAndBackdatedRecordsBehindThemDoToo) {
    tuning = small_catalog;
    Store store = open_paused();
    must(set_retention(store, {.max_age = 1h}));
    append_to_keys(store, 0, 50);
    pass_time(store, 30min);
    append_to_keys(store, 50, 100);
    const auto backdate = [&](int count) {
        for (int number = 0; number < count; ++number) {
            must(store.append({.key = fmt::format("old.{}", number), .timestamp = Timestamp{}}));
        }
    };
    backdate(30);
    pass_time(store, 2min);
    EXPECT_EQ(read_all().size(), 100U);
    backdate(1);
    must(apply_retention(store));
    EXPECT_EQ(read_all().size(), 100U);
    pass_time(store, 30min);
    EXPECT_THAT(read_all().front(), StartsWith(numbered_key(50)));
    pass_time(store, 30min);
    EXPECT_THAT(read_all(), IsEmpty());
}

TEST_P(Engine, AnAgeWithNothingDueCostsAShortLivedWriterAlmostNoReading) {
    tuning = small_catalog;
    const auto reads_of_an_append = [&] {
        std::atomic<int> reads = 0;
        disk->before_read = [&](std::uint64_t) { ++reads; };
        must(open_without_threads().append("k", "x"));
        disk->before_read = [](std::uint64_t) {};
        return reads.load();
    };
    Store store = open_without_threads();
    append_to_keys(store, 0, 2000);
    const int without_policy = reads_of_an_append();
    must(set_retention(store, {.max_age = 1h}));
    EXPECT_LT(reads_of_an_append(), without_policy + 40);
}

TEST_P(Engine, ARecordIsNoYoungerThanItsCommit) {
    Store store = open_paused();
    must(set_retention(store, {.max_age = 1h}));
    const Timestamp in_2099 = std::chrono::sys_days{std::chrono::year{2099} / 1 / 1};
    // Enough blocks to move them from the key's row to its index.
    for (int count = 0; count < 9; ++count) must(store.append({.key = "k", .timestamp = in_2099}));
    pass_time(store, 30min);
    must(store.append("k", "later"));
    must(compact(store));
    EXPECT_EQ(must(must(store.read("k")).next()).value().timestamp, in_2099);
    pass_time(store, 32min);
    EXPECT_THAT(read_all(), ElementsAre("k 10 later"));
}

TEST_P(Engine, ARecordFromAClockThatWasAheadIsNoYoungerThanTheNextCommit) {
    const auto right_clock = std::exchange(clock, std::make_shared<detail::PausedClock>());
    clock->sleep_until(clock->now() + std::chrono::years{50});
    must(open_paused().append("k", "early"));
    clock = right_clock;
    Store store = open_paused();
    must(set_retention(store, {.max_age = 1h}));
    pass_time(store, 59min);
    EXPECT_THAT(read_all(), ElementsAre("k 1 early"));
    pass_time(store, 3min);
    EXPECT_THAT(read_all(), IsEmpty());
}

TEST_P(Engine, AnAppendAtTheLimitDoesNotWaitForACompactionWhichThenKeepsItsFloors) {
    constexpr std::size_t size_bytes = 4000;
    Store store = open();
    must(set_retention(store, {.max_bytes = 10 * detail::mib}));
    append_noise(store, "k", 2500, size_bytes, 100);
    Store writer = open({.lock_timeout = 1s});
    int calls = 0;
    must(compact(store, [&](std::uint64_t, std::uint64_t) {
        if (++calls <= 2) append_noise(writer, "k", 2000, size_bytes, 100);
    }));
    const Sequence floor = range_of(store, "k").floor;
    EXPECT_GT(floor, 3500U);
    EXPECT_EQ(check_noise(store.read("k"), size_bytes, floor), 6500U);
    EXPECT_LE(must(summary(store)).stored_bytes, 10 * detail::mib + 101 * size_bytes);
    EXPECT_THAT(damage(), IsEmpty());
}

TEST_P(Engine, RetentionGoesOnInASuccessorWhereItHadStopped) {
    tuning = small_catalog;
    tuning.retention_step_lookups = 4;
    Store store = open_without_threads();
    constexpr std::size_t size_bytes = detail::progress_step_bytes / 100;
    must(set_retention(store, {.max_bytes = 150 * size_bytes}));
    append_to_keys(store, 0, 120, size_bytes);
    bool has_appended = false;
    must(compact(store, [&](std::uint64_t, std::uint64_t) {
        if (!std::exchange(has_appended, true)) append_to_keys(store, 120, 350, size_bytes);
    }));
    const auto log = must(must(detail::Access::handle(store).live())->refresh());
    const auto progress = log->inspect([](const detail::Catalog& catalog) {
        return detail::decode_progress(
            catalog.entry_in_memory(detail::retention_progress_name).value_or(""));
    });
    EXPECT_GT(to_bytes(progress.frame), 190 * size_bytes);

    append_to_keys(store, 350, 400, size_bytes);
    const std::uint64_t kept = must(summary(store)).records;
    EXPECT_EQ(range_of(store, numbered_key(399 - kept)).floor, 2U);
    EXPECT_EQ(range_of(store, numbered_key(400 - kept)).floor, 1U);
    EXPECT_THAT(damage(), IsEmpty());
}

TEST_P(Engine, RequestsEndWhileAWriterKeepsManyKeysAtTheirLimit) {
    tuning = small_catalog;
    Store store = open();
    must(set_retention(store, {.max_bytes = 200'000}));
    append_to_keys(store, 0, 500, 400);
    {
        const std::jthread writer{[&](const std::stop_token& stop) {
            for (std::size_t key = 0; !stop.stop_requested(); key = (key + 10) % 1000) {
                append_to_keys(store, key, key + 10, 400);
            }
        }};
        for (int round = 0; round < 3; ++round) {
            must(apply_retention(store));
            must(compact(store));
        }
    }
    EXPECT_LT(must(summary(store)).stored_bytes, 201'000U);
    EXPECT_THAT(damage(), IsEmpty());
}

TEST_P(Engine, ARequestFreesAllThatHasExpiredThoughAWriterOvertakesEachOfItsPlans) {
    tuning = small_catalog;
    tuning.page_cache_bytes = 0;
    Store store = open_without_threads();
    append_to_keys(store, 0, 40);
    must(store.append({.key = "old", .timestamp = Timestamp{}}));
    must(set_retention(store, "busy", {.max_bytes = 10'000}));
    Store writer = open_without_threads({.durability = Durability::written, .lock_timeout = 0s});
    int appends = 0;
    bool is_appending = false;
    // A plan reads the older frames and pages. Catching up with the writer reads only newer ones.
    const std::uint64_t older_bytes = frames(detail::FrameInfo::Kind::data).back().offset_bytes;
    disk->before_read = [&](std::uint64_t offset_bytes) {
        if (offset_bytes >= older_bytes || std::exchange(is_appending, true)) return;
        const auto appended = writer.append("busy", noise(0, 4000));
        if (appended) ++appends;
        EXPECT_TRUE(appended || appended.error().code == ErrorCode::timeout);
        is_appending = false;
    };
    must(set_retention(store, {.max_age = 1h}));
    disk->before_read = [](std::uint64_t) {};
    EXPECT_GT(appends, 20);
    EXPECT_EQ(range_of(store, "old").floor, 2U);
    EXPECT_EQ(must(summary(store)).records,
              40 + range_of(store, "busy").next - range_of(store, "busy").floor);
    EXPECT_THAT(damage(), IsEmpty());
}

TEST_P(Engine, ShortLivedWritersDoNotEachSweepTheWholeFileInVain) {
    tuning = small_catalog;
    disk->ignores_punches = true;
    {
        Store store = open_without_threads();
        // A file with a second name cannot be compacted, so the waste stays.
        std::filesystem::create_hard_link(path, directory / "link");
        must(set_retention(store, {.max_age = 1h}));
        append_to_keys(store, 0, 2000, 10'000);
        must(purge(store, "*"));
    }
    std::atomic<int> reads = 0;
    disk->before_read = [&](std::uint64_t) { ++reads; };
    must(open_without_threads().append("k", "x"));
    disk->before_read = [](std::uint64_t) {};
    EXPECT_LT(reads, 200);
}

TEST_P(Engine, WhatShortLivedWritersFreeIsSweptBeforeItNeedsACompaction) {
    tuning = small_catalog;
    Store store = open_without_threads();
    // No writer frees as much at once as would be worth a sweep of its own.
    must(set_retention(store, {.max_bytes = 6 * detail::mib}));
    const auto log = must(must(detail::Access::handle(store).live())->refresh());
    for (std::size_t first = 0; first < 3200; first += 20) {
        Store writer = open_without_threads();
        append_to_keys(writer, first, first + 20, 15'000);
    }
    EXPECT_TRUE(must(must(detail::Access::handle(store).live())->refresh()) == log);
    EXPECT_LT(must(log->file().size()).disk_bytes, 32 * detail::mib);
    EXPECT_THAT(damage(), IsEmpty());
}

TEST_P(Engine, RetentionBringsAFullFileSystemWithManyKeysBackToWork) {
    const auto is_mounted = shared_number();
    const auto batch_from = [](std::size_t first) {
        Batch batch;
        while (batch.size() < 500) batch.add(numbered_key(first + batch.size()), noise(0, 300));
        return batch;
    };
    const bool recovered =
        Fork{[&] {
            const auto place = path.parent_path();
            if (unshare(CLONE_NEWNS) != 0 || mount("", "/", "", MS_REC | MS_PRIVATE, "") != 0 ||
                mount("tmpfs", place.c_str(), "tmpfs", 0, "size=96m") != 0) {
                return false;
            }
            *is_mounted = 1;
            std::size_t keys = 0;
            for (Store store = open(); store.commit(batch_from(keys));) keys += 500;
            // Another program takes all the disk space that is left.
            std::ofstream{place / "other"} << std::string(32 * detail::mib, 'x');
            Store store = open();
            must(set_retention(store, {.max_bytes = 20 * detail::mib}));
            for (int round = 0; round < 200; ++round) must(store.commit(batch_from(500 * round)));
            return keys > 100'000 && damage().empty();
        }}.succeeds();
    if (*is_mounted == 0) GTEST_SKIP() << "this user may not mount a tmpfs";
    EXPECT_TRUE(recovered);
}

}  // namespace
}  // namespace streamfile::testing
