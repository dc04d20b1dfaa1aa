#include <streamfile/limits.hpp>

#include "tests/support/engine_fixture.hpp"

#include <future>
#include <thread>

namespace streamfile::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

TEST_P(Engine, SequencesArePerKeyAndSurviveReopening) {
    Batch batch;
    for (const char* key : {"a", "b", "a"}) batch.add(key, "x");
    EXPECT_THAT(must(open().commit(batch)).sequences, ElementsAre(1, 1, 2));
    EXPECT_EQ(must(open().append("b", "y")).sequence, 2U);
    EXPECT_THAT(must(open().commit(Batch{})).sequences, IsEmpty());
    EXPECT_THAT(read_all(), ElementsAre("a 1 x", "a 2 x", "b 1 x", "b 2 y"));
}

TEST_P(Engine, NeitherARefusedRecordNorAMovedTicketPassesForSuccess) {
    Batch batch;
    batch.add("not a key", "x");
    EXPECT_FALSE(batch.empty());
    batch.clear();
    EXPECT_TRUE(batch.empty());

    std::vector<Ticket> tickets{must(open().submit(batch))};
    const Ticket taken = std::move(tickets.front());
    EXPECT_TRUE(taken.wait());
    EXPECT_EQ(code_of(tickets.front().wait()), ErrorCode::invalid_argument);
}

TEST_P(Engine, ARecordKeepsAllItsFields) {
    const Headers headers{{"Trace", "a1"}};
    const Timestamp time{-5ns};
    must(open().append({"k", std::string_view{"\0\n", 2}, headers, "customer", time}));
    Reader reader = must(open().read("k"));
    const Record record = must(reader.next()).value();
    EXPECT_EQ(record.payload, (std::string_view{"\0\n", 2}));
    EXPECT_EQ(record.headers, headers.view());
    EXPECT_EQ(record.partition_key, "customer");
    EXPECT_EQ(record.timestamp, time);
}

TEST_P(Engine, OneBadRecordKeepsItsWholeBatchOut) {
    Headers many;
    while (many.size() <= limits::header_count) many.add("h", "");
    const Headers large{{"h", std::string(limits::header_bytes, 'v')}};
    const std::string long_key(limits::key_bytes + 1, 'k');
    const std::string huge(limits::payload_bytes + 1, 'p');
    Store store = open();
    for (const NewRecord& bad :
         {NewRecord{""}, NewRecord{"a b"}, NewRecord{long_key}, NewRecord{"k", huge},
          NewRecord{"k", "", many}, NewRecord{"k", "", large}}) {
        Batch batch;
        batch.add("k", "good");
        batch.add(bad);
        EXPECT_FALSE(store.commit(batch));
        EXPECT_FALSE(store.append(bad));
    }
    EXPECT_THAT(store.append("k", huge).error().message, HasSubstr("limit is 67108864"));
    EXPECT_THAT(read_all(), IsEmpty());
}

TEST_P(Engine, TheLargestRecordRoundTrips) {
    const Batch batch = noise_batch("k", 1, 1, limits::payload_bytes);
    must(open({.compression = Compression::zstd}).commit(batch));
    EXPECT_EQ(check_noise(open().read("k"), limits::payload_bytes), 1U);
}

TEST(Commit, IsRefusedPastItsLimit) {
    const std::string payload(limits::payload_bytes, 'p');
    detail::Commit commit{detail::Purpose::publish};
    for (int count = 0; count < 4; ++count) commit.add({"k", payload});
    EXPECT_TRUE(commit.view());
    commit.add({"k", ""});
    EXPECT_EQ(code_of(commit.view()), ErrorCode::limit_exceeded);
    commit.clear();
    EXPECT_TRUE(commit.view());
}

TEST_P(Engine, DurableMeansSyncedOnReturnAndWrittenDoesNot) {
    Store store = open_without_threads();
    must(store.append({"k", "a"}, Durability::written));
    EXPECT_EQ(disk->syncs, 0U);
    must(store.append("k", "b"));
    EXPECT_EQ(disk->syncs, 1U);
}

TEST_P(Engine, AWrittenCommitIsSyncedAndRecordedUnasked) {
    Store store = open({.durability = Durability::written});
    must(store.append("k", "a"));
    eventually([&] {
        const FileInfo file = must(info(open({.read_only = true})));
        return file.durable_bytes == file.written_bytes;
    });
    EXPECT_EQ(disk->syncs, 1U);
}

TEST_P(Engine, ThreadsGetEachSequenceOnce) {
    Store store = open();
    std::vector<std::string> by_sequence(8 * 50);
    {
        std::vector<std::jthread> threads;
        for (int thread = 0; thread < 8; ++thread) {
            threads.emplace_back([&, thread] {
                for (int count = 0; count < 50; ++count) {
                    const std::string payload =
                        noise(thread * 100 + count, thread == 0 ? 200'000 : 9);
                    const auto durability =
                        thread % 2 == 0 ? Durability::written : Durability::durable;
                    by_sequence.at(must(store.append({"k", payload}, durability)).sequence - 1) =
                        payload;
                }
            });
        }
    }
    Reader reader = must(open().read("k"));
    for (const std::string& payload : by_sequence) {
        ASSERT_TRUE(must(reader.next()).value().payload == payload);
    }
}

TEST_P(Engine, CommitsThatWaitBehindAStalledSyncLeaveTheLockToOthers) {
    std::atomic<bool> stalls{false};
    std::atomic<bool> has_stalled{false};
    disk->before_change = [&](std::string_view call) {
        if (call != "sync" || !stalls) return;
        has_stalled = true;
        stalls.wait(true);
    };
    Store store = open();
    stalls = true;
    auto first = std::async(std::launch::async, [&] { return store.append("k", "a"); });
    eventually([&] { return has_stalled.load(); });
    auto second = std::async(std::launch::async, [&] { return store.append("k", "b"); });

    Store other = must(Store::open(path));
    EXPECT_NO_THROW({
        eventually([&] { return drain(other.read_all()).size() == 2; });
        must(other.append("k", "c"));
    });
    EXPECT_EQ(second.wait_for(std::chrono::seconds{0}), std::future_status::timeout);
    stalls = false;
    stalls.notify_all();
    EXPECT_EQ(must(first.get()).sequence, 1U);
    EXPECT_EQ(must(second.get()).sequence, 2U);
}

TEST_P(Engine, SubmittedCommitsLandInOrderHoweverShortTheRequests) {
    Store store = open({.buffer_bytes = 2 << 20});
    std::vector<Ticket> tickets;
    for (Sequence first = 1; first < 40'000; first += 1000) {
        disk->shortens_requests = first > 20'000;
        tickets.push_back(must(store.submit(noise_batch("k", first, 1000, 256))));
    }
    eventually([&] { return tickets.back().ready(); });
    EXPECT_EQ(must(tickets[7].wait()).sequences.front(), 7001U);
    EXPECT_EQ(disk->queued_requests > 0, store.io_path() == IoPath::io_uring);
    EXPECT_EQ(check_noise(open().read("k"), 256), 40'000U);
    EXPECT_THAT(damage(), IsEmpty());
}

TEST_P(Engine, ARequirementFencesOffWhoeverComesSecond) {
    const auto claim = [](const Store& store, std::optional<std::string_view> from,
                          const char* to) {
        detail::Commit commit{detail::Purpose::settlement};
        commit.require("sowner", from);
        commit.set("sowner", to);
        commit.add({"k", to});
        return code_of(detail::Access::handle(store).submit(commit, Durability::written));
    };
    Store first = open();
    Store second = open();
    EXPECT_EQ(claim(first, std::nullopt, "a"), std::nullopt);
    EXPECT_EQ(claim(first, std::nullopt, "b"), ErrorCode::conflict);
    EXPECT_EQ(claim(second, "a", "c"), std::nullopt);
    EXPECT_EQ(claim(first, "a", "d"), ErrorCode::conflict);
    must(second.flush());
    EXPECT_THAT(read_all(), ElementsAre("k 1 a", "k 2 c"));
    EXPECT_EQ(must(detail::Access::handle(open()).entry("sowner")), "c");
}

TEST_P(Engine, TheLongestTimeoutWaitsForARecord) {
    Store store = open();
    Reader reader = must(store.read("k"));
    const std::jthread writer{[&] {
        std::this_thread::sleep_for(20ms);
        must(store.append("k", "late"));
    }};
    EXPECT_TRUE(must(reader.next(std::chrono::seconds::max())));
}

}  // namespace
}  // namespace streamfile::testing
