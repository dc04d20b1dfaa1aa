#include "tests/support/engine_fixture.hpp"

#include <fmt/format.h>
#include <random>

namespace streamfile::testing {
namespace {

using ::testing::IsEmpty;

TEST_P(Engine, OpeningSeekingAndARareKeyReadLittleOfALargeFile) {
    {
        Store store = open({.durability = Durability::written});
        for (Sequence round = 0; round < 100; ++round) {
            Batch batch = noise_batch("bulk", round * 100 + 1, 100, 10'000);
            batch.add("rare", noise(round + 1, 100));
            must(store.submit(batch));
        }
    }
    EXPECT_GE(frames(detail::FrameInfo::Kind::table).size(), 4U);
    disk->read_bytes = 0;
    const Store store = open();
    EXPECT_LT(disk->read_bytes.exchange(0), 64U << 10);
    EXPECT_EQ(check_noise(store.read("rare"), 100), 100U);
    EXPECT_LT(disk->read_bytes.exchange(0), 64U << 10);
    Reader reader = must(store.read("bulk", Position::sequence(4321)));
    EXPECT_TRUE(must(reader.next()).value().payload == noise(4321, 10'000));
    EXPECT_LT(disk->read_bytes, 1U << 20);
}

TEST_P(Engine, ManyKeysOfFormatOneSurviveCheckpointsInSeveralParts) {
    tuning.format = detail::Format::one;
    constexpr std::size_t count = 70'000;
    Batch batch;
    while (batch.size() < count) batch.add(fmt::format("key-{:05}", batch.size()), "x");
    {
        Store store = open();
        must(store.commit(batch));
        must(store.append("key-00007", "y"));
    }
    EXPECT_GT(frames(detail::FrameInfo::Kind::table).size(), 3U);
    const Store store = open();
    EXPECT_EQ(must(info(store)).keys.size(), count);
    EXPECT_EQ(drain(store.read("key-00007")), (Lines{"key-00007 1 x", "key-00007 2 y"}));
    const Verified found = must(verify(store));
    EXPECT_EQ(found.records, count + 1);
    EXPECT_THAT(found.damage, IsEmpty());
}

TEST_P(Engine, EntriesAgreeWithAMapThroughFullAndPartialCheckpoints) {
    std::mt19937 random{3};
    std::map<std::string, std::string> model;
    for (int round = 0; round < 60; ++round) {
        const Store store = open();
        std::map<std::string, std::string> stored;
        must(detail::Access::handle(store).for_each_entry(
            "s", [&](auto name, auto value) { stored.emplace(name, value); }));
        ASSERT_EQ(stored, model) << round;
        detail::Commit commit{detail::Purpose::metadata};
        for (int change = round == 0 ? 300 : 5; change > 0; --change) {
            const std::string name = fmt::format("s{}", random() % 200);
            if (random() % 3 == 0) {
                commit.erase(name);
                model.erase(name);
            } else {
                commit.set(name, model[name] = noise(random(), random() % 100));
            }
        }
        must(detail::Access::handle(store).commit(commit, Durability::written));
    }
    EXPECT_THAT(damage(), IsEmpty());
    // Most checkpoints must hold only the entries that changed. If each round's checkpoint held all
    // the entries, the file would be larger than this.
    EXPECT_LT(std::filesystem::file_size(path), 150'000U);
}

}  // namespace
}  // namespace streamfile::testing
