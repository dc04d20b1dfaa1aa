#include <streamfile/maintenance.hpp>

#include "engine/log/live_log.hpp"
#include "engine/read/tail_poller.hpp"
#include "tests/support/engine_fixture.hpp"

#include <fstream>
#include <future>

namespace streamfile::testing {
namespace {

using namespace std::chrono_literals;

class Spinning : public Engine {
protected:
    /// Writes past the start of the file, and then enough for the writer to map its end.
    Store open_mapped_writer() {
        Store store = open_without_threads({.durability = Durability::written, .mapped = true});
        must(store.append("padding", noise(1, 2 << 20)));
        append_noise(store, "padding", 20, 8);
        return store;
    }

    static std::shared_ptr<detail::Log> log_of(const Store& store) {
        return must(detail::Access::handle(store).live())->current();
    }
};

INSTANTIATE_TEST_SUITE_P(On, Spinning, ::testing::Values(IoPath::io_uring));

TEST_P(Spinning, AMappedPollEntersFramesWithoutReading) {
    Store writer = open_mapped_writer();
    const Store follower = open({.read_only = true, .mapped = true});
    detail::TailPoller poller{log_of(follower), true};
    while (must(poller.poll({}))) continue;
    for (Sequence next = 1; next < 100; ++next) {
        must(writer.append("k", noise(next, 256)));
        disk->read_bytes = 0;
        EXPECT_TRUE(must(poller.poll({})));
        EXPECT_FALSE(must(poller.poll({})));
        EXPECT_EQ(must(detail::Access::handle(follower).range("k")).next, next + 1);
        EXPECT_EQ(disk->read_bytes, 0U);
    }
}

TEST_P(Spinning, ATornTailThatAReaderHoldsIsClearedAndNotCut) {
    Store writer = open_mapped_writer();
    const Store follower = open({.read_only = true, .mapped = true});
    detail::TailPoller poller{log_of(follower), true};
    while (must(poller.poll({}))) continue;
    std::fstream{path}.seekp(to_bytes(log_of(follower)->end())) << std::string(100'000, 'x');
    EXPECT_TRUE(must(poller.poll({})));

    must(open().append("k", "after"));
    EXPECT_EQ(std::filesystem::file_size(path), 4U << 20);
    EXPECT_TRUE(must(poller.poll({})));
    EXPECT_EQ(drain(follower.read("k")), Lines{"k 1 after"});
    EXPECT_EQ(must(info(follower)).torn_tail_bytes, 0U);
    EXPECT_EQ(damage(), Lines{});
}

TEST_P(Spinning, AReaderGetsEveryRecordWhileWritersCloseAndCompact) {
    constexpr Sequence rounds = 12;
    constexpr Sequence per_round = 1500;
    must(open().append("padding", noise(1, 2 << 20)));
    const auto follow = [&](bool is_mapped, const char* pattern) {
        Reader reader = must(open({.read_only = true, .mapped = is_mapped})
                                 .read_matching(pattern, Position::beginning(), {.spin = 1h}));
        for (Sequence next = 1; next <= rounds * per_round; ++next) {
            const Record record = must(reader.next(60s)).value();
            if (record.sequence != next || record.payload != noise(next, 256)) return false;
        }
        return true;
    };
    std::array followers{std::async(std::launch::async, follow, true, "k"),
                         std::async(std::launch::async, follow, true, "k*"),
                         std::async(std::launch::async, follow, false, "k")};
    for (Sequence round = 0; round < rounds; ++round) {
        Store store = open({.durability = Durability::written, .mapped = round % 3 != 0});
        append_noise(store, "k", per_round, 256, round % 4 == 3 ? 750 : 1);
        if (round % 5 == 4) must(compact(store));
    }
    for (auto& follower : followers) EXPECT_TRUE(follower.get());
    EXPECT_EQ(damage(), Lines{});
}

}  // namespace
}  // namespace streamfile::testing
