#include "engine/log/live_log.hpp"
#include "tests/support/engine_fixture.hpp"

#include <future>
#include <set>

// What other threads see of a log while one thread reads the file.
namespace streamfile::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;

/// Makes a store read the frames that it has not seen yet. Before each read of the file, another
/// thread looks at the catalog, and the read waits for that thread for at most `longest_wait`.
/// Returns what each look saw, and the final state. Each is "R: N", where R counts the log's
/// rewinds and N is the next sequence of the key `k`.
std::set<std::string> seen_while_catching_up(TappedDisk& disk, const Store& store,
                                             std::chrono::milliseconds longest_wait) {
    const auto log = must(detail::Access::handle(store).live())->current();
    const auto look = [&] {
        return log->inspect([&](const detail::Catalog& catalog) {
            const detail::KeyState* key = catalog.keys().find("k");
            return std::to_string(log->rewinds()) + ": " +
                   std::to_string(key ? key->row().next : 1);
        });
    };
    std::vector<std::future<std::string>> looks;
    disk.before_read = [&](std::uint64_t) {
        looks.push_back(std::async(std::launch::async, look));
        looks.back().wait_for(longest_wait);
    };
    must(log->catch_up());
    disk.before_read = [](std::uint64_t) {};
    std::set<std::string> seen{look()};
    for (std::future<std::string>& one : looks) seen.insert(one.get());
    return seen;
}

TEST_P(Engine, ALookAtTheCatalogDoesNotWaitForAThreadThatReadsFrames) {
    Store writer = open_without_threads();
    const Store follower = open({.read_only = true});
    append_noise(writer, "k", 3, 100'000);
    EXPECT_THAT(seen_while_catching_up(*disk, follower, 20s),
                ElementsAre("0: 1", "0: 2", "0: 3", "0: 4"));
}

TEST_P(Engine, ACatalogThatIsBuiltAgainAppearsWholeAndTogetherWithItsRewind) {
    write_and_die([](Store& store) {
        append_noise(store, "k", 3, 100'000);
        must(store.append({"k", "dropped by a failed sync"}, Durability::written));
    });
    const Store follower = open({.read_only = true});
    disk->device_end_bytes = frames(detail::FrameInfo::Kind::data).at(3).offset_bytes;
    Store writer = open_without_threads();
    must(writer.append("other", "x"));
    disk->device_end_bytes = UINT64_MAX;
    EXPECT_THAT(
        seen_while_catching_up(*disk, follower, 20ms),
        ::testing::AllOf(::testing::IsSubsetOf({"0: 5", "1: 4"}), ::testing::Contains("1: 4")));
}

TEST_P(Engine, AReaderThatPassedADamagedFrameGetsItsRecordsOnceACheckpointListsThem) {
    Store writer = open_without_threads();
    for (const char* key : {"k", "other", "other"}) must(writer.append(key, "x"));
    flip(frames(detail::FrameInfo::Kind::data).at(0).offset_bytes);
    const Store follower = open({.read_only = true});
    Reader reader = must(follower.read_all());
    EXPECT_EQ(must(reader.next()).value().key, "other");
    must(writer.close());
    EXPECT_THAT(drain(reader), ::testing::UnorderedElementsAre("k 1 x", "other 2 x"));
}

}  // namespace
}  // namespace streamfile::testing
