#include <streamfile/maintenance.hpp>

#include "format/file/entry.hpp"
#include "tests/support/engine_fixture.hpp"
#include "tests/support/fork.hpp"

#include <random>
#include <set>
#include <thread>

// Tests of backup and repair.
namespace streamfile::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::IsEmpty;

Store open_sound(const std::filesystem::path& path) {
    Store store = must(Store::open(path, {.must_exist = true}));
    EXPECT_THAT(must(verify(store)).damage, IsEmpty());
    return store;
}

TEST_P(Engine, ABackupOfALiveFileHoldsWholeCommitsAndTheirState) {
    Store store = open({.durability = Durability::written});
    const auto commit_next = [&](Sequence next) {
        const std::string payload = noise(next, 500);
        detail::Commit commit{detail::Purpose::settlement};
        for (const char* key : {"a", "b"}) commit.add({.key = key, .payload = payload});
        commit.set("scount", std::to_string(next));
        must(detail::Access::handle(store).commit(commit, Durability::written));
    };
    commit_next(1);
    const std::jthread writer{[&](const std::stop_token& stop) {
        for (Sequence next = 2; !stop.stop_requested() && next < 20'000; ++next) commit_next(next);
    }};
    for (int round = 0; round < 4; ++round) {
        const auto copy = directory / ("copy" + std::to_string(round));
        const Sequence before = range_of(store, "a").next;
        must(backup(open({.read_only = true}), copy));
        const Store copied = open_sound(copy);
        const Sequence last = check_noise(copied.read("a"), 500);
        EXPECT_GE(last + 1, before);
        EXPECT_EQ(check_noise(copied.read("b"), 500), last);
        EXPECT_EQ(must(detail::Access::handle(copied).entry("scount")), std::to_string(last));
    }
}

TEST_P(Engine, RetentionAndCompactionDuringABackupTakeNothingFromIt) {
    Store store = open();
    append_noise(store, "k", 6000, 4000, 100);
    bool has_freed = false;
    must(backup(store, directory / "copy", [&](std::uint64_t, std::uint64_t) {
        if (std::exchange(has_freed, true)) return;
        pin(store, "k", "reader", 6001);
        must(set_retention(store, {.consumed = true}));
        must(compact(store));
    }));
    EXPECT_EQ(range_of(store, "k").floor, 6001U);
    EXPECT_EQ(check_noise(open_sound(directory / "copy").read("k"), 4000), 6000U);
}

TEST_P(Engine, ACopyNeverReplacesAFile) {
    Store store = open();
    write_file(directory / "taken", "mine");
    EXPECT_EQ(code_of(backup(store, directory / "taken")), ErrorCode::already_exists);
    EXPECT_EQ(code_of(repair(store, path)), ErrorCode::already_exists);
    EXPECT_EQ(code_of(backup(store, directory / "no" / "folder")), ErrorCode::not_found);
    EXPECT_EQ(read_file(directory / "taken"), "mine");
}

TEST_P(Engine, ACopyNeverTakesTheOriginalForItsOwnLeftover) {
    const auto copy = std::exchange(path, directory / "test.ss.streamfile-tmp");
    must(open().append("k", "a"));
    const std::string original = read_file(path);
    EXPECT_EQ(code_of(repair(open({.read_only = true}), copy)), ErrorCode::invalid_argument);
    EXPECT_EQ(read_file(path), original);
}

TEST_P(Engine, ABackupThatIsKilledAtAnyStepIsWholeOrAbsent) {
    Store store = open_without_threads();
    append_noise(store, "k", 500, 4000, 100);
    const auto copy = directory / "copy";
    for (std::uint64_t step = 1; !std::filesystem::exists(copy); ++step) {
        std::uint64_t steps = 0;
        ASSERT_LT(step, 100U);
        Fork{[&] {
            disk->before_change = [&](std::string_view) {
                if (++steps == step) raise(SIGKILL);
            };
            return backup(open({.read_only = true}), copy).has_value();
        }}.succeeds();
    }
    EXPECT_EQ(check_noise(open_sound(copy).read("k"), 4000), 500U);
}

TEST_P(Engine, AnUpgradeThatIsKilledAtAnyStepLeavesAWholeFileOfOneFormatOrTheOther) {
    tuning = {.format = detail::Format::one, .spill_names = 16};
    std::set<std::uint32_t> formats_after_kills;
    for (std::uint64_t step = 1;; ++step) {
        SCOPED_TRACE(step);
        std::filesystem::remove(path);
        Store writer = open_without_threads({.durability = Durability::written});
        for (int key = 0; key < 20; ++key) append_noise(writer, std::to_string(key), 2, 10);
        const Lines before = read_all();
        std::uint64_t steps = 0;
        const bool finished = Fork{[&] {
                                  disk->before_change = [&](std::string_view) {
                                      if (++steps == step) raise(SIGKILL);
                                  };
                                  Store store = open_without_threads();
                                  return upgrade(store).has_value();
                              }}.succeeds();
        ASSERT_EQ(read_all(), before);
        ASSERT_THAT(damage(), IsEmpty());
        ASSERT_EQ(must(writer.append("7", "more")).sequence, 3U);
        if (finished) break;
        formats_after_kills.insert(must(summary(writer)).format);
    }
    EXPECT_THAT(formats_after_kills, ElementsAre(1, 2));
}

TEST_P(Engine, OnlyRepairGoesPastDamageAndItListsWhatIsLost) {
    {
        Store store = open();
        for (const char* payload : {"a", "b", "c"}) must(store.append("k", payload));
        must(store.append("other", "d"));
    }
    flip(frames(detail::FrameInfo::Kind::data).at(1).blocks.front().offset_bytes + 2);
    const std::string original = read_file(path);
    const auto copy = directory / "copy";
    EXPECT_EQ(code_of(backup(open({.read_only = true}), copy)), ErrorCode::damaged);
    const Repaired repaired = must(repair(open({.read_only = true}), copy));
    EXPECT_EQ(read_file(path), original);
    EXPECT_EQ(repaired.saved_records, 3U);
    EXPECT_THAT(repaired.lost, ElementsAre(FieldsAre("k", 2, 2)));

    Store copied = open_sound(copy);
    must(compact(copied));
    EXPECT_THAT(drain(copied.read("k")), ElementsAre("k 1 a", "freed k 2-2", "k 3 c"));
    EXPECT_EQ(must(info(copied)).keys.front().records, 2U);
    Store damaged = open();
    EXPECT_EQ(code_of(compact(damaged)), ErrorCode::damaged);
}

TEST_P(Engine, RepairGivesOutNoSequenceAgainOfAKeyThatOnlyStoredStateRemembers) {
    write_and_die([](Store& store) {
        Batch batch;
        for (const char* key : {"k", "dead"}) batch.add(key, "a");
        must(store.commit(batch));
        detail::Commit commit{detail::Purpose::metadata};
        commit.set(detail::pin_name("k", "reader"), detail::encode_numbers({2}));
        commit.set(detail::entry_name(detail::Space::exempt, "dead"), "");
        must(detail::Access::handle(store).commit(commit, Durability::durable));
    });
    flip(frames(detail::FrameInfo::Kind::data).front().offset_bytes + 5);
    const Repaired repaired = must(repair(open({.read_only = true}), directory / "copy"));
    EXPECT_THAT(repaired.perhaps_lost, ElementsAre(FieldsAre("dead", 1, 2), FieldsAre("k", 1, 2)));
    EXPECT_EQ(must(open_sound(directory / "copy").append("k", "b")).sequence, 3U);
}

TEST_P(Engine, RepairSavesAllThatCanBeReadWhereverTheFileIsHitOrCut) {
    {
        Store store = open({.durability = Durability::written});
        for (int round = 0; round < 12; ++round)
            append_noise(store, round % 2 ? "a" : "b", 2, 9, 2);
    }
    const std::string sound = read_file(path);
    const auto records_in = [](Lines lines) {
        std::erase_if(lines, [](const std::string& line) { return line[1] != ' '; });
        std::ranges::sort(lines);
        return lines;
    };
    std::mt19937 random{3};
    for (int round = 0; round < 60; ++round) {
        const std::size_t at = 12'288 + random() % (sound.size() - 12'288);
        SCOPED_TRACE(at);
        write_file(path, round % 2 == 0 ? sound : sound.substr(0, at));
        if (round % 2 == 0) flip(at);
        const auto copy = directory / "copy";
        std::filesystem::remove(copy);
        const Repaired repaired = must(repair(open({.read_only = true}), copy));
        Store copied = open_sound(copy);
        const Lines saved = records_in(drain(copied.read_all()));
        ASSERT_EQ(saved, records_in(read_all()));
        ASSERT_EQ(repaired.saved_records, saved.size());
        std::uint64_t lost = repaired.unplaced_records;
        for (const Loss& loss : repaired.lost) lost += loss.last + 1 - loss.first;
        ASSERT_EQ(saved.size() + lost, 24U);
        for (const KeyInfo& key : must(info(copied)).keys) ASSERT_GE(key.last, 12U);
    }
}

}  // namespace
}  // namespace streamfile::testing
