#include "tests/support/engine_fixture.hpp"

#include <streamfile/maintenance.hpp>

namespace streamfile::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using Call = TappedDisk::Call;

TEST_P(Engine, AFullDiskFailsTheCommitAndAppendsResumeWhenThereIsRoom) {
    Store store = open();
    for (Sequence next = 1; const std::size_t count : {1, 1000}) {
        const Batch batch = noise_batch("k", next, count, 256);
        disk->fail(Call::write, ENOSPC);
        EXPECT_EQ(code_of(store.commit(batch)), ErrorCode::no_space);
        EXPECT_EQ(check_noise(open().read("k"), 256), next - 1);
        disk->fail(Call::write, 0);
        EXPECT_EQ(must(store.commit(batch)).sequences.front(), next);
        next += count;
    }
    must(store.close());
    EXPECT_EQ(check_noise(open().read("k"), 256), 1001U);
    EXPECT_THAT(damage(), IsEmpty());
}

TEST_P(Engine, NothingSubmittedLandsBehindACommitThatFailed) {
    Store store = open();
    std::vector<Ticket> tickets;
    for (Sequence first = 1;; first += 1000) {
        // The disk fills, and has room again as soon as a commit has failed. That is when a later
        // commit could wrongly land behind the failed one.
        if (first == 10'001) disk->fail(Call::write, ENOSPC);
        if (first == 12'001) {
            eventually([&] { return tickets.back().ready(); });
            disk->fail(Call::write, 0);
        }
        Result<Ticket> ticket = store.submit(noise_batch("k", first, 1000, 256));
        if (!ticket) break;
        ASSERT_LT(first, 12'001U);
        tickets.push_back(*ticket);
    }
    disk->fail(Call::write, 0);
    EXPECT_FALSE(store.flush());
    EXPECT_TRUE(store.flush());
    const Sequence stored = check_noise(open().read("k"), 256);
    for (std::size_t index = 0; index < tickets.size(); ++index) {
        const auto code = code_of(tickets[index].wait());
        if (code != ErrorCode::outcome_unknown) {
            EXPECT_EQ(code,
                      index * 1000 < stored ? std::nullopt : std::optional{ErrorCode::no_space});
        }
    }
    EXPECT_EQ(must(must(store.submit(noise_batch("k", 1, 1, 1))).wait()).sequences[0], stored + 1);
}

TEST_P(Engine, AfterAFailedSyncEveryCommitFailsUntilReopening) {
    Store store = open_without_threads();
    disk->fail(Call::sync, EIO);
    EXPECT_EQ(code_of(store.append("k", "a")), ErrorCode::outcome_unknown);
    disk->fail(Call::sync, 0);
    EXPECT_EQ(code_of(store.append({"k", "b"}, Durability::written)), ErrorCode::io);
    EXPECT_FALSE(store.flush());
    must(open().append("k", "c"));
    EXPECT_FALSE(store.close());
    EXPECT_THAT(read_all(), ElementsAre("k 1 a", "k 2 c"));
}

TEST_P(Engine, AWriterBuildsOnNothingThatOnlyThePageCacheHolds) {
    write_and_die([](Store& store) {
        must(store.append("k", "a"));
        must(store.append({"k", "dropped by a failed sync"}, Durability::written));
    });
    disk->device_end_bytes = frames(detail::FrameInfo::Kind::data).at(1).offset_bytes;
    Reader durable = must(open().read("k", Position::sequence(2), {Durability::durable}));
    EXPECT_EQ(code_of(durable.next()), ErrorCode::io);
    must(open().append("k", "b"));
    EXPECT_THAT(read_all(), ElementsAre("k 1 a", "k 2 b"));
}

TEST_P(Engine, AWriterWhoseUnsyncedCommitWasCutIsNotToldThatItIsDurable) {
    Store first = open_without_threads({.durability = Durability::written});
    must(first.append("k", "a"));
    disk->device_end_bytes = frames(detail::FrameInfo::Kind::data).at(0).offset_bytes;
    must(open().append("k", "longer"));
    EXPECT_THAT(drain(first.read("k")), ElementsAre("k 1 longer"));
    EXPECT_EQ(code_of(first.flush()), ErrorCode::outcome_unknown);
}

TEST_P(Engine, AReaderOfLostRecordsIsToldSoAfterACompactionOrASweepOfTheirPlace) {
    for (const bool compacts : {true, false}) {
        std::filesystem::remove(path);
        write_and_die([](Store& store) {
            must(store.append("k", "a"));
            must(store.append({"k", "dropped by a failed sync"}, Durability::written));
        });
        const Store tail = open({.read_only = true});
        Reader reader = must(tail.read("k"));
        Reader waiting = must(tail.read("other", Position::sequence(9)));
        EXPECT_EQ(drain(reader).size(), 2U);

        disk->device_end_bytes = frames(detail::FrameInfo::Kind::data).at(1).offset_bytes;
        Store store = open();
        must(store.append("other", noise(0, 100'000)));
        disk->device_end_bytes = UINT64_MAX;
        must(purge(store, "other"));
        must(compacts ? compact(store) : apply_retention(store));
        EXPECT_EQ(code_of(reader.next()), ErrorCode::damaged);
        EXPECT_THAT(drain(waiting), IsEmpty());
        must(store.append("k", "b"));
        EXPECT_THAT(drain(reader), ElementsAre("k 2 b"));
    }
}

TEST_P(Engine, AReadErrorIsNeitherDamageNorATornTail) {
    write_and_die([](Store& store) { must(store.append("k", "a")); });
    const std::string before = read_file(path);
    Store store = open();
    Reader one = must(store.read("k"));
    Reader all = must(store.read_all());
    disk->fail(Call::read, EIO);
    EXPECT_EQ(code_of(try_open()), ErrorCode::io);
    EXPECT_EQ(code_of(store.append("k", "b")), ErrorCode::io);
    for (Reader* reader : {&one, &all}) EXPECT_EQ(code_of(reader->next()), ErrorCode::io);
    EXPECT_EQ(read_file(path), before);
    disk->fail(Call::read, 0);
    for (Reader* reader : {&one, &all}) EXPECT_THAT(drain(*reader), ElementsAre("k 1 a"));
}

}  // namespace
}  // namespace streamfile::testing
