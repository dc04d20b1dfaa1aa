#include "engine/io/stepped_clock.hpp"
#include "tests/support/replica_fixture.hpp"

#include <fmt/format.h>
#include <map>

namespace streamfile::testing {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using ::testing::Contains;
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

TEST_P(Replica, GoesOnThroughAnUpgradeAndACompaction) {
    tuning.format = detail::Format::one;
    Store store = open();
    std::vector<Timestamp> times;
    for (const char* payload : {"a", "b", "c", "d"}) {
        append(store, payload);
        if (*payload == 'c') must(upgrade(store));
        if (*payload == 'd') must(compact(store));
        ship();
        times.push_back(now());
    }
    for (std::size_t index = 0; index < times.size(); ++index) {
        EXPECT_EQ(restored(times[index]), std::string_view("abcd", index + 1));
        EXPECT_EQ(must(info(open_copy())).format, 2);
    }
    EXPECT_EQ(generations(), 3);
    EXPECT_THAT(must(try_restore(times[2])).warnings,
                ElementsAre(HasSubstr("cannot restore any commit between")));
    EXPECT_EQ(std::distance(fs::directory_iterator{directory.path()}, {}),
              3 + exists(directory / "test.ss.lock"));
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

TEST_P(Replica, TakesANewSnapshotAndPrunesOnlyWhatIsNoLongerNeeded) {
    tuning.generation_slack_bytes = 100 << 10;
    Store store = open();
    const Timestamp oldest = append(store, "a");
    ship();
    std::string payloads = "a";
    for (int round = 0; round < 8; ++round) {
        append(store, "b");
        payloads += "b";
        ship({.keep = 1h});
    }
    EXPECT_GT(generations(), 1);
    EXPECT_THAT(must(restorable(place)).spans, SizeIs(1));
    EXPECT_EQ(restored(oldest), "a");

    // A second replicator could still be using the older generations.
    ship({.keep = 0s});
    EXPECT_GT(generations(), 1);
    tuning.generation_handover = 0s;
    ship({.keep = 0s});
    EXPECT_EQ(generations(), 1);
    EXPECT_EQ(restored(), payloads);
    EXPECT_EQ(code_of(try_restore(oldest)), ErrorCode::not_found);
}

TEST_P(Replica, GoesOnWithAnIncompleteSnapshotAndPrunesNothingForIt) {
    tuning.piece_bytes = 1000;
    Store store = open();
    append_noise(store, "noise", 4, 1000);
    append(store, "a");
    ship();
    tuning.frame_bytes = 1000;
    store = open();
    must(compact(store));
    const auto die = [](const ReplicaStatus&) { throw std::runtime_error{"killed"}; };
    EXPECT_ANY_THROW(ship({.keep = 0s, .on_status = die}));
    EXPECT_EQ(generations(), 2);
    EXPECT_EQ(restored(), "a");

    const fs::path first = pieces_in(place).back();
    ship({.keep = 0s});
    EXPECT_EQ(pieces_in(place).front(), first);
    EXPECT_EQ(restored(), "a");
    // A part of a compacted file is no moment of it.
    fs::remove(place / "head");
    fs::remove(pieces_in(place).back());
    EXPECT_THAT(try_restore().error().message, HasSubstr("no complete snapshot"));
}

TEST_P(Replica, RefusesThePlaceOfAnotherFile) {
    Store store = open();
    append(store, "a");
    ship();
    path = directory / "other.ss";
    store = open();
    EXPECT_EQ(code_of(try_ship()), ErrorCode::conflict);
    EXPECT_EQ(restored(), "a");
}

TEST_P(Replica, KeepsTheOldTimelineBesideTheNew) {
    Store store = open();
    const Timestamp first = append(store, "a");
    ship();
    const Timestamp second = append(store, "b");
    ship();
    const fs::path old_path = path;
    for (const char* name : {"c", "d"}) {
        path = directory / name;
        must(restore(place, path, {.at = first}));
        Store newer = open();
        append(newer, name);
        ship();
        EXPECT_EQ(restored(), std::string{"a"} + name);
    }
    EXPECT_EQ(restored(second), "ab");
    EXPECT_THAT(must(restorable(place)).spans, SizeIs(3));

    // The old file takes the lead again only with a newer commit, and is then not pruned.
    const fs::path new_path = std::exchange(path, old_path);
    ship();
    EXPECT_EQ(restored(), "ad");
    fs::remove(pieces_in(place).front());
    ship();
    EXPECT_EQ(restored(), "ad");
    append(store, "e");
    ship();
    EXPECT_EQ(restored(), "abe");
    path = new_path;
    ship({.keep = 0s});
    EXPECT_EQ(restored(), "abe");
}

TEST_P(Replica, StartsAgainIfAnOlderCopyOfTheFileIsPutBack) {
    const fs::path older = directory / "older.ss";
    const auto add = [&](std::string_view payload) { must(open().append("k", payload)); };
    add("a");
    fs::copy_file(path, older);
    std::map<Timestamp, std::string> history;
    for (const char* payload : {"bbb", "c", "d", "eeeee"}) {
        fs::copy_file(older, path, fs::copy_options::overwrite_existing);
        if (*payload == 'd') ship();
        add(payload);
        ship();
        EXPECT_EQ(restored(), history[now()] = std::string{"a"} + payload);
    }
    for (const auto& [time, payloads] : history) EXPECT_EQ(restored(time), payloads);
    EXPECT_THAT(log.lines(), SizeIs(3));
}

TEST_P(Replica, IsNotMisledByAClockThatStepsBack) {
    // The paused clock is set far into the future.
    clock->sleep_until(clock->now() + std::chrono::years{100});
    Store store = open_paused();
    append(store, "a");
    ship();
    append(store, "b");
    ship();
    must(store.close());
    store = open();
    append(store, "c");
    must(compact(store));
    ship({.keep = 0s});
    EXPECT_EQ(restored(), "abc");
}

TEST_P(Replica, FindsEarlierMomentsDespiteACommitWithAWrongTime) {
    for (const std::chrono::hours wrong : {-1000h, 1000h}) {
        fs::remove(path);
        fs::remove_all(place);
        const auto stepped = std::make_shared<detail::SteppedClock>(detail::system_clock());
        Store store = must(detail::Handle::open(path, {}, {.clock = stepped}));
        std::vector<Timestamp> times;
        for (const char* payload : {"a", "b", "c", "d", "e", "f"}) {
            if (*payload == 'c') stepped->step(wrong);
            times.push_back(append(store, payload));
            if (*payload == 'c') stepped->step(-wrong);
            if (*payload != 'c') ship();
        }
        for (const std::size_t index : {0, 1, 3, 4, 5}) {
            EXPECT_EQ(restored(times[index]), std::string_view("abcdef", index + 1));
        }
    }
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

TEST_P(Replica, GoesOnIfPruningFailsOrTheFileIsRenamed) {
    Store store = open();
    ship();
    const fs::path undeletable = pieces_in(place).front();
    must(compact(store));
    fs::remove(undeletable);
    fs::create_directory(undeletable);
    RunningReplicator replicator{path, place, {.interval = 1ms, .keep = 0s}};
    eventually([&] { return !replicator.log.lines().empty(); });
    fs::rename(path, directory / "renamed.ss");
    const Timestamp before = now();
    append(store, "a");
    replicator.await(before);
    must(replicator.stop());
    EXPECT_THAT(replicator.log.lines(),
                ElementsAre(HasSubstr("pruning, is put off"), HasSubstr("was renamed")));
    EXPECT_EQ(restored(), "a");
}

TEST_P(Replica, LeavesASnapshotForTheLastCommitsWhenItIsStopped) {
    tuning.piece_bytes = 100;
    tuning.generation_slack_bytes = 0;
    Store store = open();
    ship();
    append_noise(store, "noise", 10, 100);
    ship();
    const std::stop_source stop;
    const auto stop_in_snapshot = [&](const ReplicaStatus&) {
        if (generations() == 2 && stop.request_stop()) append(store, "last");
    };
    must(detail::replicate(
        path, place, {.interval = 1h, .stop = stop.get_token(), .on_status = stop_in_snapshot},
        {.tuning = tuning}));
    EXPECT_EQ(restored(), "last");
    EXPECT_EQ(pieces_in(place).size(), 1 + 10 + 1 + 1);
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

TEST_P(Replica, GoesOnWithoutASnapshotIfWhatItHasShippedGoesBad) {
    Store store = open();
    append(store, "damaged");
    ship();
    flip(read_file(path).find("damaged"));
    for (const char* payload : {"a", "b", "c"}) {
        append(store, payload);
        ship({.keep = 0s});
    }
    EXPECT_THAT(log.lines(), Contains(HasSubstr("no snapshot is taken")));
    EXPECT_EQ(restored(), "damagedabc");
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

TEST_P(Replica, IsNotHarmedByASecondReplicator) {
    Store store = open();
    ship();
    RunningReplicator slow{path, place, {.interval = 7ms}};
    RunningReplicator quick{path, place, {.interval = 1ms, .keep = 0s}};
    std::string payloads;
    for (int round = 0; round < 100; ++round) {
        append(store, "a");
        payloads += "a";
        if (round == 50) must(compact(store));
        std::this_thread::sleep_for(1ms);
    }
    must(quick.stop());
    append(store, "b");
    must(slow.stop());
    EXPECT_EQ(restored(), payloads + "b");
}

TEST_P(Replica, MovesOnToTheGenerationOfASecondReplicator) {
    tuning.generation_handover = 0s;
    Store store = open();
    ship();
    RunningReplicator first{path, place, {.interval = 1h}, {.tuning = tuning}};
    eventually([&] { return first.reports > 0; });
    append(store, "a");
    ship();
    ship({.keep = 0s});
    ASSERT_EQ(generations(), 1);
    append(store, "b");
    must(first.stop());
    EXPECT_EQ(restored(), "ab");
    EXPECT_EQ(generations(), 1);
}

TEST_P(Replica, HasTheNewestCommitEvenIfASecondReplicatorWritesTheHeadLast) {
    Store store = open();
    ship();
    append(store, "a");
    ship();
    const fs::path second = directory / "second";
    fs::copy(place, second, fs::copy_options::recursive);
    must(replicate(path, second, {.keep = 0s, .once = true}));
    append(store, "b");
    ship();
    fs::copy(second, place, fs::copy_options::recursive | fs::copy_options::overwrite_existing);
    ASSERT_EQ(generations(), 2);
    EXPECT_EQ(restored(), "ab");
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
