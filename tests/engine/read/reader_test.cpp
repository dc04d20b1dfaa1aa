#include "tests/support/engine_fixture.hpp"

#include <fmt/format.h>
#include <random>
#include <thread>

namespace streamfile::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

TEST_P(Engine, EveryPositionAgreesWithAListAcrossManyCheckpoints) {
    struct Stored {
        std::string key;
        Sequence sequence;
        Timestamp time;
    };
    std::mt19937 random{7};
    const auto random_time = [&](std::size_t about) {
        return Timestamp{1s * (about + random() % 40)};
    };
    std::vector<Stored> stored;
    std::map<std::string, Sequence> last;
    // Each close writes a checkpoint. The last store stays open, so that no checkpoint covers its
    // commits.
    std::optional<Store> store;
    for (int round = 0; round < 40; ++round) {
        store.reset();
        store = open({.durability = Durability::written});
        for (std::size_t commits = round == 20 ? 1700 : random() % 8; commits > 0; --commits) {
            const std::string key(1, "abc"[random() % 3]);
            Batch batch;
            for (std::size_t records = 1 + random() % 3; records > 0; --records) {
                stored.push_back({key, ++last[key], random_time(stored.size())});
                batch.add({.key = key, .timestamp = stored.back().time});
            }
            must(store->commit(batch));
        }
    }
    for (int trial = 0; trial < 24; ++trial) {
        const std::uint64_t number = random() % (stored.size() / 3 + 20);
        const Timestamp time = random_time(3 * number);
        const Position position = std::array{Position::sequence(number), Position::last(number),
                                             Position::time(time)}[trial % 3];
        const auto expected = [&](std::string_view keys) {
            Lines lines;
            std::map<std::string, bool> begun;
            for (const auto& [key, sequence, at] : stored) {
                begun[key] |= std::array{sequence >= number, sequence + number > last[key],
                                         at >= time}[trial % 3];
                if (begun[key] && keys.find(key) != std::string_view::npos) {
                    lines.push_back(fmt::format("{} {} ", key, sequence));
                }
            }
            return lines;
        };
        ASSERT_EQ(drain(store->read("b", position)), expected("b")) << trial;
        ASSERT_EQ(drain(store->read_keys({"c", "a", "c"}, position)), expected("ac")) << trial;
        ASSERT_EQ(drain(store->read_all(position)), expected("abc")) << trial;
    }
    EXPECT_THAT(damage(), IsEmpty());
}

TEST_P(Engine, APositionMayLieInTheFuture) {
    Store store = open();
    must(store.append({.key = "k", .payload = "a", .timestamp = Timestamp{1s}}));
    Reader from_end = must(store.read_all(Position::end()));
    Reader from_three = must(store.read("k", Position::sequence(3)));
    Reader from_time = must(store.read_all(Position::time(Timestamp{5s})));
    for (Reader* reader : {&from_end, &from_three, &from_time})
        EXPECT_THAT(drain(*reader), IsEmpty());

    Store other = open();
    must(other.append({.key = "k", .payload = "b", .timestamp = Timestamp{2s}}));
    must(other.append({.key = "k", .payload = "c", .timestamp = Timestamp{5s}}));
    must(other.append({.key = "new", .payload = "d", .timestamp = Timestamp{4s}}));
    EXPECT_THAT(drain(from_end), ElementsAre("k 2 b", "k 3 c", "new 1 d"));
    EXPECT_THAT(drain(from_three), ElementsAre("k 3 c"));
    EXPECT_THAT(drain(from_time), ElementsAre("k 3 c"));
    must(from_three.seek(Position::beginning()));
    EXPECT_THAT(drain(from_three), ElementsAre("k 1 a", "k 2 b", "k 3 c"));
}

TEST_P(Engine, ASeekFromTheMiddleOfABlockLeavesThatBlock) {
    Store store = open();
    Batch batch;
    for (const char* payload : {"a", "b", "c", "d"}) batch.add("k", payload);
    must(store.commit(batch));
    Reader reader = must(store.read("k"));
    EXPECT_EQ(must(reader.next()).value().payload, "a");
    must(reader.seek(Position::sequence(3)));
    EXPECT_THAT(drain(reader), ElementsAre("k 3 c", "k 4 d"));
}

TEST_P(Engine, SleepingReadersWakeForEveryRecordFromAnyHandle) {
    Store store = open({.durability = Durability::written});
    Store other = open({.durability = Durability::written});
    std::array<std::atomic<Sequence>, 3> seen{};
    std::vector<std::jthread> followers;
    for (auto& last : seen) {
        followers.emplace_back([&, reader = must(store.read("k"))]() mutable {
            while (const auto record = must(reader.next(2min))) last = record->sequence;
        });
    }
    for (Sequence sequence = 1; sequence <= 40; ++sequence) {
        must((sequence % 2 == 0 ? store : other).append("k", noise(1, sequence % 3 * 100'000)));
        for (auto& last : seen) eventually([&] { return last == sequence; });
    }
    must(other.mark_end_of_stream());
}

TEST_P(Engine, TheNextAppendTakesTheEndOfStreamBack) {
    must(open().append("k", "a"));
    must(open().mark_end_of_stream());
    Reader reader = must(open().read("k"));
    EXPECT_TRUE(must(reader.next(1h)));
    EXPECT_FALSE(reader.at_end_of_stream());
    EXPECT_FALSE(must(reader.next(1h)));
    EXPECT_TRUE(reader.at_end_of_stream());
    must(open().append("other", "b"));
    EXPECT_FALSE(must(reader.next(1ms)));
    EXPECT_FALSE(reader.at_end_of_stream());
}

TEST_P(Engine, ADurableReaderSyncsBeforeItHandsOut) {
    Store writer = open_without_threads({.durability = Durability::written});
    must(writer.append("k", "a"));
    const Store store = open({.read_only = true});
    EXPECT_THAT(drain(store.read("k")), ElementsAre("k 1 a"));
    EXPECT_EQ(disk->syncs, 0U);
    EXPECT_THAT(drain(store.read("k", Position::beginning(), {Durability::durable})),
                ElementsAre("k 1 a"));
    EXPECT_EQ(disk->syncs, 1U);
}

TEST_P(Engine, ColdReadsGoThroughTheQueueAndSurviveShortOnes) {
    Store store = open();
    for (Sequence first = 1; first < 50'000; first += 10'000) {
        must(store.commit(noise_batch("k", first, 10'000, 256)));
    }
    disk->is_cold = true;
    disk->queued_requests = 0;
    EXPECT_EQ(check_noise(store.read("k"), 256), 50'000U);
    EXPECT_EQ(disk->queued_requests > 0, store.io_path() == IoPath::io_uring);
    disk->shortens_requests = true;
    EXPECT_EQ(check_noise(store.read_all(), 256), 50'000U);
}

TEST_P(Engine, AColdScanFetchesAheadOnceAndNothingPastTheEnd) {
    Store store = open({.durability = Durability::written});
    // The sizes give frames of one small record, frames about as large as one prefetch, and far
    // larger frames.
    const auto size_of = [](Sequence sequence) -> std::size_t {
        return sequence % 1000 == 0 ? 2'500'000 : sequence % 1000 < 500 ? 100 : 20'000;
    };
    Sequence written = 0;
    const auto write_up_to = [&](Sequence last) {
        for (Batch batch; written < last; batch.clear()) {
            do {
                ++written;
                batch.add("k", noise(written, size_of(written)));
            } while (written % 1000 > 500 && written % 70 != 0 && written < last);
            must(store.commit(batch));
        }
    };
    Reader reader = must(store.read_all());
    Sequence read = 0;
    const auto read_up_to = [&](Sequence last) {
        while (read < last) {
            const Record record = must(reader.next()).value_or(Record{});
            ASSERT_TRUE(record.sequence == ++read && record.payload == noise(read, size_of(read)))
                << read;
        }
    };
    write_up_to(2900);
    must(store.flush());
    disk->is_cold = true;
    disk->read_bytes = disk->queued_requests = 0;
    read_up_to(1);
    EXPECT_LT(disk->read_bytes, 1U << 20);
    read_up_to(2890);
    EXPECT_EQ(disk->queued_requests > 20, store.io_path() == IoPath::io_uring);
    EXPECT_LT(disk->read_bytes, 38'000'000U) << "of 33 MB";

    // Append records where the reader's prefetch may already have read zeros, past the end of the
    // log. Then make every read that bypasses the page cache return zeros, so that the reader can
    // get the new records only from the page cache.
    write_up_to(3900);
    disk->device_end_bytes = 0;
    read_up_to(3900);
    EXPECT_FALSE(must(reader.next()));
}

TEST_P(Engine, AFollowerKeepsUpWithBulkWritesThatBypassItsCache) {
    Store store = open({.durability = Durability::written});
    Reader reader = must(open({.read_only = true}).read_all(Position::beginning(), {.spin = 1ms}));
    const std::jthread producer{[&] {
        for (Sequence first = 1; first < 10'000; first += 50) {
            must(store.submit(noise_batch("k", first, 50, 4000)));
        }
        must(store.mark_end_of_stream());
    }};
    Sequence last = 0;
    while (const auto record = must(reader.next(2min))) {
        ASSERT_TRUE(record->sequence == ++last && record->payload == noise(last, 4000)) << last;
    }
    EXPECT_EQ(last, 10'000U);
}

}  // namespace
}  // namespace streamfile::testing
