#include "engine/io/permissions.hpp"
#include "engine/io/stepped_clock.hpp"
#include "tests/support/replica_fixture.hpp"

#include <map>

namespace streamfile::testing {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::SizeIs;

/// Which generation gets new commits, which are pruned, and which one a restore takes.
class Generations : public Replica {};
INSTANTIATE_TEST_SUITE_P(On, Generations, ::testing::Values(IoPath::io_uring));

TEST_P(Generations, GoesOnThroughAnUpgradeAndACompaction) {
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

TEST_P(Generations, TakesANewSnapshotAndPrunesOnlyWhatIsNoLongerNeeded) {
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

TEST_P(Generations, PrunesAFolderWhoseMakerWasKilled) {
    Store store = open();
    ship();
    const fs::path folder = pieces_in(place).front().parent_path();
    write_file(folder / detail::umask_probe_name, "");
    must(compact(store));
    ship({.keep = 0s});
    EXPECT_FALSE(exists(folder));
}

TEST_P(Generations, GoesOnWithAnIncompleteSnapshotAndPrunesNothingForIt) {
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

TEST_P(Generations, RefusesThePlaceOfAnotherFile) {
    Store store = open();
    append(store, "a");
    ship();
    path = directory / "other.ss";
    store = open();
    EXPECT_EQ(code_of(try_ship()), ErrorCode::conflict);
    EXPECT_EQ(restored(), "a");
}

TEST_P(Generations, KeepsTheOldTimelineBesideTheNew) {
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

TEST_P(Generations, StartsAgainIfAnOlderCopyOfTheFileIsPutBack) {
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

TEST_P(Generations, IsNotMisledByAClockThatStepsBack) {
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

TEST_P(Generations, FindsEarlierMomentsDespiteACommitWithAWrongTime) {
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

TEST_P(Generations, GoesOnIfPruningFailsOrTheFileIsRenamed) {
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

TEST_P(Generations, LeavesASnapshotForTheLastCommitsWhenItIsStopped) {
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

TEST_P(Generations, GoesOnWithoutASnapshotIfWhatItHasShippedGoesBad) {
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

TEST_P(Generations, IsNotHarmedByASecondReplicator) {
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

TEST_P(Generations, MovesOnToTheGenerationOfASecondReplicator) {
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

TEST_P(Generations, HasTheNewestCommitEvenIfASecondReplicatorWritesTheHeadLast) {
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

}  // namespace
}  // namespace streamfile::testing
