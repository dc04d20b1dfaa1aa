#include <streamfile/maintenance.hpp>

#include "tests/support/engine_fixture.hpp"
#include "tests/support/fork.hpp"

#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <climits>
#include <fstream>
#include <random>
#include <thread>

// Tests of how freed space returns to the file system. They include files that are in use, and
// retention that is interrupted.
namespace streamfile::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

using detail::mib;
constexpr std::size_t size_bytes = 4000;

struct stat status_of(const std::filesystem::path& path) {
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) throw std::runtime_error{"cannot stat"};
    return status;
}

TEST_P(Engine, FreedStretchesBecomeHolesThatAreNoDamage) {
    Store store = open();
    Reader scan = must(open({.read_only = true}).read_all());
    append_noise(store, "k", 4000, size_bytes, 100);
    const auto before = status_of(path);
    pin(store, "k", "reader", 3001);
    must(set_retention(store, {.consumed = true}));
    EXPECT_EQ(status_of(path).st_ino, before.st_ino);
    must(store.close());
    EXPECT_LT(disk_bytes(), 7 * mib);
    EXPECT_EQ(code_of(scan.next()), ErrorCode::freed);
    EXPECT_EQ(check_noise(std::move(scan), size_bytes, 3001), 4000U);
    EXPECT_EQ(check_noise(open().read_all(), size_bytes, 3001), 4000U);
    EXPECT_THAT(frames(detail::FrameInfo::Kind::damage), IsEmpty());
    EXPECT_THAT(damage(), IsEmpty());

    for (const std::uint64_t slot : {4096, 8192}) flip(slot + 70);
    EXPECT_EQ(check_noise(open().read("k"), size_bytes, 3001), 4000U);
}

TEST_P(Engine, DamageAmongHolesIsStillReported) {
    Store store = open();
    for (int round = 0; round < 3; ++round) {
        append_noise(store, "k", 1000, size_bytes, 100);
        append_noise(store, "kept", 100, size_bytes, 100);
    }
    const auto all = frames(detail::FrameInfo::Kind::data);
    pin(store, "k", "reader", 3001);
    must(set_retention(store, {.consumed = true}));
    must(store.close());
    ASSERT_THAT(frames(detail::FrameInfo::Kind::freed), ::testing::SizeIs(3));
    // Damage the header of one frame that is kept, and a block of another.
    flip(all.at(10).offset_bytes + 5);
    flip(all.at(21).blocks.front().offset_bytes + 100);
    const Lines lines = read_all();
    EXPECT_THAT(lines, ::testing::Contains(::testing::StartsWith("lost kept 101-")));
    EXPECT_THAT(lines.front(), ::testing::StartsWith("kept 1 "));
    EXPECT_THAT(lines.back(), ::testing::StartsWith("kept 300 "));
    EXPECT_THAT(damage(), ::testing::Not(IsEmpty()));
}

TEST_P(Engine, ScatteredSurvivorsAreRewrittenWithOrWithoutHoles) {
    for (const bool has_holes : {true, false}) {
        std::filesystem::remove(path);
        disk->ignores_punches = !has_holes;
        Store store = open({.durability = Durability::written});
        for (Sequence round = 0; round < 2000; ++round) {
            Batch batch = noise_batch("k", round + 1, 1, size_bytes);
            batch.add("few", noise(round + 1, 10));
            must(store.commit(batch));
        }
        pin(store, "k", "reader", 2001);
        must(set_retention(store, {.consumed = true}));
        EXPECT_LT(disk_bytes(), mib);
        EXPECT_EQ(check_noise(store.read_all(), 10), 2000U);
        EXPECT_THAT(damage(), IsEmpty());
    }
}

TEST_P(Engine, WritingTenTimesTheLimitTakesBoundedSpace) {
    constexpr std::uint64_t limit_bytes = 16 * mib;
    Store store = open();
    must(set_retention(store, {.max_bytes = limit_bytes}));
    for (int round = 0; round < 40; ++round) {
        append_noise(store, "k", 1000, size_bytes, 250);
        ASSERT_LT(status_of(path).st_blocks * 512U, 2 * limit_bytes + 64 * mib);
    }
    EXPECT_EQ(check_noise(store.read("k"), size_bytes, range_of(store, "k").floor), 40'000U);
    EXPECT_THAT(damage(), IsEmpty());
}

TEST_P(Engine, OpenHandlesFollowCompaction) {
    Store writer = open();
    for (const char* payload : {"a", "b"}) must(writer.append("k", payload));
    Reader one = must(open({.read_only = true}).read("k"));
    Reader all = must(writer.read_all());
    ASSERT_TRUE(must(one.next()) && must(all.next()));
    Reader sleeper = must(open({.read_only = true}).read("k", Position::end()));
    std::jthread follower{[&] { EXPECT_EQ(must(sleeper.next(1min)).value().payload, "c"); }};

    const std::string id = must(info(writer)).id;
    std::filesystem::permissions(path, std::filesystem::perms{0640});
    Store other = open();
    must(compact(other));
    must(compact(other));
    must(writer.append("k", "c"));
    follower.join();
    EXPECT_THAT(drain(one), ElementsAre("k 2 b", "k 3 c"));
    EXPECT_THAT(drain(all), ElementsAre("k 2 b", "k 3 c"));
    EXPECT_EQ(must(info(open())).id, id);
    EXPECT_EQ(status_of(path).st_mode & 0777, 0640U);
}

TEST_P(Engine, NoWriterWaitsWhileCompactionTellsItsProgress) {
    Store store = open();
    Store writer = open({.lock_timeout = 1s});
    // Each call of the progress callback appends more than the compaction has copied since the
    // previous call, so that the compaction always has much left to catch up with.
    const auto outrun = [&] { append_noise(writer, "k", 1100, size_bytes, 100); };
    outrun();
    must(compact(store, [&](std::uint64_t, std::uint64_t) { EXPECT_NO_THROW(outrun()); }));
    EXPECT_EQ(check_noise(open().read("k"), size_bytes) + 1, range_of(writer, "k").next);
}

TEST_P(Engine, FramesThatGoWhileAReaderCatchesUpAreNotTakenForTheEnd) {
    for (const bool compacts : {true, false}) {
        std::filesystem::remove(path);
        Store writer = open_without_threads();
        Reader reader = must(open({.read_only = true}).read("k"));
        append_noise(writer, "other", 100, size_bytes, 100);
        pin(writer, "other", "reader", 101);
        append_noise(writer, "k", 200, size_bytes, 100);

        bool has_struck = false;
        disk->before_read = [&](std::uint64_t offset_bytes) {
            // Free the records of `other` just before the reader reads its first frame. By then the
            // reader has read the slots, which do not yet mark any of the appended frames as
            // synced.
            if (offset_bytes < 12'288 || std::exchange(has_struck, true)) return;
            must(compacts ? compact(writer) : set_retention(writer, {.consumed = true}));
        };
        EXPECT_EQ(check_noise(std::move(reader), size_bytes), 200U);
        disk->before_read = [](std::uint64_t) {};
    }
}

TEST_P(Engine, CompactionKeepsASymbolicLinkAndRefusesAHardOne) {
    must(open().append("k", "a"));
    std::filesystem::create_symlink(path, directory / "link.ss");
    Store linked = must(Store::open(directory / "link.ss"));
    must(compact(linked));
    must(linked.append("k", "b"));
    EXPECT_THAT(read_all(), ElementsAre("k 1 a", "k 2 b"));

    std::filesystem::create_hard_link(path, directory / "twin.ss");
    EXPECT_THAT(compact(linked).error().message, HasSubstr("hard link"));
}

TEST_P(Engine, ACommitThatLacksRoomRemovesWhatAKilledCompactionLeft) {
    Store store = open_without_threads();
    must(set_retention(store, {.max_bytes = 10 * size_bytes}));
    const auto leftover = directory / "test.ss.streamfile-tmp";
    write_file(leftover, "half a copy");
    append_noise(store, "k", 20, size_bytes);
    EXPECT_FALSE(std::filesystem::exists(leftover));
}

TEST_P(Engine, RetentionWorksWhereNoCopyCanBeMade) {
    path = directory / std::string(NAME_MAX, 'n');
    Store store = open();
    append_noise(store, "k", 10, size_bytes);
    pin(store, "k", "reader", 6);
    must(set_retention(store, {.consumed = true}));
    EXPECT_EQ(range_of(store, "k").floor, 6U);
}

TEST_P(Engine, AKillAtAnyStepOfFreeingOrCompactingLosesNothing) {
    for (std::uint64_t step = 1;; ++step) {
        SCOPED_TRACE(step);
        std::filesystem::remove(path);
        Store writer = open_without_threads();
        append_noise(writer, "k", 600, size_bytes, 50);
        pin(writer, "k", "reader", 401);
        Reader reader = must(open({.read_only = true}).read("k", Position::sequence(401)));
        const auto steps = shared_number();
        const bool finished = Fork{[&] {
                                  disk->before_change = [&](std::string_view) {
                                      if (++*steps == step) raise(SIGKILL);
                                  };
                                  Store store = open_without_threads();
                                  must(set_retention(store, {.consumed = true}));
                                  must(compact(store));
                                  return store.close().has_value();
                              }}.succeeds();
        ASSERT_EQ(finished, *steps < step);

        ASSERT_THAT(damage(), IsEmpty());
        must(writer.commit(noise_batch("k", 601, 1, size_bytes)));
        ASSERT_EQ(check_noise(std::move(reader), size_bytes, 401), 601U);
        must(compact(writer));
        const Sequence floor = range_of(writer, "k").floor;
        ASSERT_THAT(floor, ::testing::AnyOf(1U, 401U));
        ASSERT_EQ(check_noise(open().read_all(), size_bytes, floor), 601U);
        ASSERT_EQ(std::distance(std::filesystem::directory_iterator{path.parent_path()}, {}), 1);
        if (finished) return;
    }
}

TEST_P(Engine, RandomKillsOfRetentionBesideAWriterAndAReaderLoseAndRepeatNothing) {
    std::mt19937 random{5};
    const auto read = shared_number();
    const auto acknowledged = shared_number();
    const auto has_ended = shared_number();
    Store setup = open_without_threads();
    pin(setup, "k", "reader", 1);
    must(set_retention(setup, {.consumed = true}));
    must(setup.close());
    Fork reader{[&] {
        Store store = open();
        Reader records = must(store.read("k"));
        while (*has_ended == 0 || *read < *acknowledged) {
            const auto record = must(records.next(10ms));
            if (!record) continue;
            if (record->sequence != ++*read || record->payload != noise(*read, size_bytes)) {
                return false;
            }
            if (*read % 200 == 0) pin(store, "k", "reader", *read);
        }
        return true;
    }};
    for (int round = 0; round < 15; ++round) {
        const Sequence before = *acknowledged;
        const Fork writer{[&] {
            Store store = open();
            // This append takes the write lock. After that, no commit of the writer that was killed
            // in the previous round can still land, so the next sequence of `k` is certain.
            must(store.append("other", ""));
            for (Sequence next = range_of(store, "k").next;; next += 50) {
                *acknowledged =
                    must(store.commit(noise_batch("k", next, 50, size_bytes))).sequences.back();
            }
            return false;
        }};
        const Fork maintainer{[&] {
            for (Store store = open();;)
                must(round % 3 == 0 ? apply_retention(store) : compact(store));
            return false;
        }};
        eventually([&] { return *acknowledged > before; });
        std::this_thread::sleep_for(1ms * (random() % 100));
    }
    *has_ended = 1;
    EXPECT_TRUE(reader.succeeds());
    EXPECT_GT(range_of(open(), "k").floor, 1U);
    EXPECT_GT(range_of(open(), "k").next, *acknowledged);
    EXPECT_THAT(damage(), IsEmpty());
}

TEST_P(Engine, RetentionAloneBringsAFullFileSystemBackToWork) {
    const auto is_mounted = shared_number();
    const bool recovered =
        Fork{[&] {
            const auto place = path.parent_path();
            if (unshare(CLONE_NEWNS) != 0 || mount("", "/", "", MS_REC | MS_PRIVATE, "") != 0 ||
                mount("tmpfs", place.c_str(), "tmpfs", 0, "size=16m") != 0) {
                return false;
            }
            *is_mounted = 1;
            Sequence next = 1;
            {
                Store store = open();
                pin(store, "k", "reader", 1);
                Result<Committed> last;
                while ((last = store.commit(noise_batch("k", next, 1, size_bytes)))) ++next;
                if (code_of(last) != ErrorCode::no_space) return false;
            }
            // Another program takes all the disk space that is left.
            std::ofstream{place / "other"} << std::string(16 * mib, 'x');
            Store store = open();
            pin(store, "k", "reader", next / 2);
            must(set_retention(store, {.max_bytes = 8 * mib}));
            append_noise(store, "k", 10, size_bytes);
            pin(store, "k", "reader", 1'000'000);
            append_noise(store, "k", 10'000, size_bytes, 10);
            return damage().empty() && check_noise(store.read("k"), size_bytes,
                                                   range_of(store, "k").floor) == next + 10'009;
        }}.succeeds();
    if (*is_mounted == 0) GTEST_SKIP() << "this user may not mount a tmpfs";
    EXPECT_TRUE(recovered);
}

}  // namespace
}  // namespace streamfile::testing
