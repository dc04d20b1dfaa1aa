#include "tests/support/replica_fixture.hpp"

#include <fmt/format.h>

namespace streamfile::testing {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

INSTANTIATE_TEST_SUITE_P(On, Replica, ::testing::Values(IoPath::io_uring));

TEST_P(Replica, RestoresRecordsValuesPinsAndPolicies) {
    Store store = open();
    ship();
    EXPECT_EQ(restored(), "");
    append(store, "a");
    must(store.set("name", "value"));
    pin(store, "k", "s", 1);
    must(set_retention(store, {.consumed = true}));
    ship();

    EXPECT_EQ(restored(), "a");
    Store again = must(Store::open(copy));
    EXPECT_EQ(must(again.get("name")), "value");
    EXPECT_TRUE(must(retention(again)).file.consumed);
    EXPECT_EQ(code_of(purge(again, "k")), ErrorCode::conflict);
    EXPECT_NE(must(info(again)).id, must(info(store)).id);
    EXPECT_EQ(must(again.append("k", "b")).sequence, 2);
    EXPECT_THAT(log.lines(), IsEmpty());
}

TEST_P(Replica, RestoresEachCommitAfterItsSnapshot) {
    tuning.piece_bytes = 200;
    Store store = open({.durability = Durability::written});
    const Timestamp before = append(store, "a");
    std::vector times{append(store, "b")};
    ship();
    for (char letter = 'c'; letter <= 'z'; ++letter) {
        times.push_back(append(store, {&letter, 1}));
        if (letter % 10 == 0) ship();
    }
    ship();

    for (std::size_t index = 0; index < times.size(); ++index) {
        EXPECT_EQ(restored(times[index]),
                  std::string_view("abcdefghijklmnopqrstuvwxyz", index + 2));
    }
    EXPECT_THAT(try_restore(before).error().message, HasSubstr("its earliest moment is"));
    const Restorable listed = must(restorable(place));
    ASSERT_THAT(listed.spans, SizeIs(1));
    EXPECT_EQ(listed.spans[0].timeline, must(info(store)).id);
    EXPECT_EQ(restored(listed.spans[0].first), "ab");
    EXPECT_EQ(must(try_restore()).moment, listed.spans[0].last);
    EXPECT_EQ(generations(), 1);
}

TEST_P(Replica, NeverHasAPartOfAWideCommit) {
    tuning.piece_bytes = 100;
    tuning.wide_commit_names = 8;
    tuning.spill_names = 8;
    Store store = open();
    ship();
    Batch batch;
    for (int key = 0; key < 50; ++key) batch.add(fmt::format("key{}", key), "wide");
    must(store.commit(batch));
    append(store, "a");
    append(store, "b");
    ship();

    // A replicator may be killed after any piece.
    fs::remove(place / "head");
    for (std::vector pieces = pieces_in(place); !pieces.empty(); pieces.pop_back()) {
        must(try_restore());
        EXPECT_THAT(must(info(open_copy())).key_count, ::testing::AnyOf(0, 51));
        fs::remove(pieces.back());
    }
}

TEST_P(Replica, ShipsNothingForAFileWithoutNewCommits) {
    Store store = open();
    append(store, "a");
    ship();
    must(store.close());
    ship({.on_status = [](const ReplicaStatus& status) {
        EXPECT_EQ(status.shipped_bytes + status.behind_bytes, 0);
        EXPECT_EQ(status.behind, 0ms);
    }});
    EXPECT_THAT(pieces_in(place), SizeIs(1));
}

TEST_P(Replica, ShipsWhatAKilledWriterHasLeftUnsynced) {
    write_and_die([](Store& store) { must(store.append({"k", "a"}, Durability::written)); });
    const std::uint64_t syncs = disk->syncs;
    ship();
    EXPECT_GT(disk->syncs, syncs);
    EXPECT_EQ(restored(), "a");
}

TEST_P(Replica, ShipsNothingThatCouldNotBeSynced) {
    write_and_die([](Store& store) { must(store.append({"k", "a"}, Durability::written)); });
    disk->fail(TappedDisk::Call::sync, EIO);
    EXPECT_EQ(code_of(try_ship()), ErrorCode::io);
    EXPECT_FALSE(exists(place));
}

TEST_P(Replica, IsCompressed) {
    Store store = open();
    append(store, std::string(1 << 20, 'a'));
    ship();
    EXPECT_LT(file_size(pieces_in(place).at(0)), 2000);
    EXPECT_EQ(restored(), std::string(1 << 20, 'a'));
}

TEST_P(Replica, HasAGapWhereRetentionWasFirstAndNoNewSnapshot) {
    Store store = open();
    append_noise(store, "kept", 8, 1 << 20);
    ship();
    RunningReplicator replicator{path, place, {.interval = 1h}};
    eventually([&] { return replicator.reports > 0; });
    const Timestamp before = now();
    append_noise(store, "freed", 8, 256 << 10);
    const Timestamp missed = now();
    must(purge(store, "freed"));
    append(store, "a");
    must(replicator.stop());

    EXPECT_THAT(replicator.log.lines(), ElementsAre(HasSubstr("freed records before they were")));
    EXPECT_EQ(generations(), 1);
    EXPECT_THAT(must(restorable(place)).spans, SizeIs(2));
    EXPECT_EQ(restored(), "a");
    EXPECT_EQ(check_noise(open_copy().read("kept"), 1 << 20), 8);
    const Restored earlier = must(try_restore(missed));
    EXPECT_LE(earlier.moment, before);
    EXPECT_THAT(earlier.warnings, SizeIs(1));
}

TEST_P(Replica, IsRightWhereverRetentionPunchesDuringASnapshot) {
    tuning.piece_bytes = 1 << 20;
    for (int reads_before = 0, reads = 1; reads_before < reads; reads_before += 3) {
        fs::remove(path);
        fs::remove_all(place);
        Store store = must(Store::open(path, {.durability = Durability::written}));
        append_noise(store, "freed", 6, 256 << 10);
        append(store, "a");
        reads = 0;
        disk->before_read = [&](std::uint64_t) {
            if (reads++ == reads_before) must(purge(store, "freed"));
        };
        ship();
        disk->before_read = [](std::uint64_t) {};
        ASSERT_EQ(restored(), "a") << reads_before;
    }
}

TEST_P(Replica, TakesNoHoleOfACompactionForOneOfRetention) {
    Store store = must(Store::open(path, {.io_path = IoPath::plain}));
    append_noise(store, "kept", 4, 256 << 10);
    append_noise(store, "freed", 8, 256 << 10);
    const detail::Offset tail = page_floor(detail::Offset{must(info(store)).written_bytes});
    must(purge(store, "freed"));
    // Where a mapped reader holds the end of the old file, compaction punches out the rest.
    const detail::Offset end{must(info(store)).written_bytes};
    const auto held = must(disk->open(path, {.read_only = true}))->hold({tail, end});
    if (!held) GTEST_SKIP() << "this file system does not let a reader hold pages";
    disk->before_read = [&, is_done = false](std::uint64_t) mutable {
        if (exists(place) && !fs::is_empty(place) && !std::exchange(is_done, true))
            must(compact(store));
    };
    ship();
    disk->before_read = [](std::uint64_t) {};
    const Restorable listed = must(restorable(place));
    for (const Restorable::Span& span : listed.spans) must(try_restore(span.last));
    EXPECT_EQ(generations(), 1);
}

TEST_P(Replica, KeepsWhatRetentionFreesAfterItWasShipped) {
    Store store = open();
    append_noise(store, "freed", 8, 256 << 10);
    ship();
    const Timestamp before = append(store, "a");
    ship();
    must(purge(store, "freed"));
    append(store, "b");
    ship();
    EXPECT_THAT(must(restorable(place)).spans, SizeIs(1));
    EXPECT_EQ(restored(before), "a");
    EXPECT_EQ(check_noise(open_copy().read("freed"), 256 << 10), 8);
}

TEST_P(Replica, TakesNoBadHeaderForAHoleOfRetention) {
    Store store = open();
    append(store, "a");
    append_noise(store, "kept", 2, 10'000);
    append_noise(store, "freed", 8, 256 << 10);
    must(purge(store, "freed"));
    must(store.close());
    flip(to_bytes(detail::first_frame_offset) + 20);
    EXPECT_EQ(code_of(try_ship()), ErrorCode::damaged);
}

TEST_P(Replica, StopsAtDamageInTheFile) {
    Store store = open();
    append(store, "a");
    ship();
    append(store, "damaged");
    append_noise(store, "freed", 8, 256 << 10);
    must(purge(store, "freed"));
    must(store.close());
    flip(read_file(path).find("damaged"));
    EXPECT_EQ(code_of(try_ship()), ErrorCode::damaged);
    EXPECT_EQ(restored(), "a");
}

TEST_P(Replica, FollowsTheFileAndSleepsWhileItIsIdle) {
    Store store = open();
    RunningReplicator replicator{path, place, {.interval = 1ms}, {.disk = disk}};
    for (const char* payload : {"a", "b", "c"}) {
        const Timestamp before = now();
        append(store, payload);
        replicator.await(before);
        if (*payload == 'b') must(compact(store));
    }
    EXPECT_EQ(restored(), "abc");
    must(store.close());
    // At this interval, one that polled would never be quiet for so long.
    eventually([&] {
        const std::uint64_t read_bytes = disk->read_bytes;
        std::this_thread::sleep_for(100ms);
        return disk->read_bytes == read_bytes;
    });
    fs::remove(path);
    eventually([&] { return replicator.has_ended.load(); });
    EXPECT_EQ(code_of(replicator.stop()), ErrorCode::not_found);
}

TEST_P(Replica, GoesOnAfterAnOutageAndSaysHowFarBehindItIs) {
    Store store = open();
    RunningReplicator replicator{path, place, {.interval = 1ms}};
    replicator.await({});
    fs::rename(place, directory / "away");
    const Timestamp before = now();
    append(store, std::string(1000, 'a'));
    eventually([&] { return replicator.status().behind > 20ms; });
    EXPECT_TRUE(replicator.status().failure);
    EXPECT_GT(replicator.status().behind_bytes, 1000);

    fs::rename(directory / "away", place);
    replicator.await(before);
    must(replicator.stop());
    EXPECT_FALSE(replicator.status().failure);
    EXPECT_THAT(replicator.log.lines(),
                ElementsAre(HasSubstr("has failed"), HasSubstr("no longer fails")));
    EXPECT_EQ(generations(), 1);
    EXPECT_EQ(restored(), std::string(1000, 'a'));
}

TEST_P(Replica, RefusesBadArguments) {
    EXPECT_EQ(code_of(try_ship()), ErrorCode::not_found);
    Store store = open();
    EXPECT_EQ(code_of(try_ship({.interval = 0s})), ErrorCode::invalid_argument);
    EXPECT_EQ(code_of(try_ship({.keep = -1s})), ErrorCode::invalid_argument);
    EXPECT_EQ(code_of(try_restore()), ErrorCode::not_found);
    ship();
    EXPECT_EQ(code_of(restore(place, path)), ErrorCode::already_exists);
    EXPECT_EQ(code_of(restore(path, copy, {.at = now()})), ErrorCode::invalid_argument);
    place = path;
    EXPECT_THAT(try_ship().error().message, HasSubstr("Not a directory"));
}

}  // namespace
}  // namespace streamfile::testing
