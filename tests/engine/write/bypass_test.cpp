#include <streamfile/maintenance.hpp>

#include "tests/support/engine_fixture.hpp"

#include <future>

namespace streamfile::testing {
namespace {

class Bypass : public Engine {
protected:
    static constexpr auto written = Durability::written;
};

INSTANTIATE_TEST_SUITE_P(On, Bypass, ::testing::Values(IoPath::io_uring));

TEST_P(Bypass, ARecordKeepsAllItsParts) {
    Store store = open_without_threads({.durability = written});
    for (std::size_t size = 0; size < 300; ++size) {
        const std::string text(size % 256, 'x');
        const Headers headers = size % 2 == 0 ? Headers{} : Headers{{"name", text}};
        must(store.append({.key = "k",
                           .payload = text,
                           .headers = headers,
                           .partition_key = text.substr(size % 256 / 2)}));
    }
    Reader reader = must(open().read("k"));
    for (std::size_t size = 0; size < 300; ++size) {
        const std::string text(size % 256, 'x');
        const Record record = must(reader.next()).value();
        EXPECT_EQ(record.payload, text);
        EXPECT_EQ(record.partition_key, text.substr(size % 256 / 2));
        EXPECT_EQ(record.headers.find("name").value_or("none"), size % 2 == 0 ? "none" : text);
    }
}

TEST_P(Bypass, AFailedWriteLeavesNoRecordAndNoGap) {
    Store store = open_without_threads({.durability = written});
    for (int round = 0; round < 10; ++round) {
        append_noise(store, "k", 5, 100);
        disk->fail(TappedDisk::Call::write, ENOSPC);
        EXPECT_EQ(code_of(store.append("k", noise(0, 100))), ErrorCode::no_space);
        disk->fail(TappedDisk::Call::write, 0);
    }
    EXPECT_EQ(check_noise(open().read("k"), 100), 50U);
    EXPECT_EQ(damage(), Lines{});
}

TEST_P(Bypass, APublishDoesNotRideOnTheReserveOfAnotherKindOfCommit) {
    Store store = open_without_threads({.durability = written});
    const auto growth_bytes = [&] {
        const auto before_bytes = std::filesystem::file_size(path);
        must(store.append("k", ""));
        return std::filesystem::file_size(path) - before_bytes;
    };
    const auto long_bytes = growth_bytes();
    EXPECT_LT(growth_bytes(), long_bytes / 2);
    detail::Commit change{detail::Purpose::metadata};
    change.set_value("name", "value", std::nullopt);
    must(detail::Access::handle(store).commit(change, written));
    EXPECT_GT(growth_bytes(), long_bytes * 3 / 4);
}

TEST_P(Bypass, LoneRecordsStopAtALimitInBytes) {
    Store store = open({.durability = written});
    must(set_retention(store, "k", {.max_bytes = 20'000}));
    pin(store, "k", "slow", 1);
    int count = 0;
    while (count < 1000 && store.append("k", noise(1, 100))) ++count;
    // Each record counts as 177 bytes.
    EXPECT_EQ(count, 113);
}

TEST_P(Bypass, ThreadsThatMeetInItGetEachSequenceOnce) {
    Store store = open({.durability = written});
    const auto produce = [&](const std::string& name) {
        std::map<Sequence, std::string> told;
        for (int number = 0; number < 20'000; ++number) {
            const std::string payload = name + std::to_string(number);
            told[must(store.append("k", payload)).sequence] = payload;
        }
        return told;
    };
    auto other = std::async(std::launch::async, produce, "a");
    std::map<Sequence, std::string> told = produce("b");
    told.merge(other.get());
    ASSERT_EQ(told.size(), 40'000U);
    Reader reader = must(open().read("k"));
    for (const auto& [sequence, payload] : told)
        ASSERT_EQ(must(reader.next()).value().payload, payload);
}

}  // namespace
}  // namespace streamfile::testing
