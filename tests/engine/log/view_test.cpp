#include "engine/log/live_log.hpp"
#include "tests/support/engine_test.hpp"

#include <future>
#include <set>

// What other threads see of a log while one thread reads the file.
namespace streamfile::testing {
namespace {

using ::testing::ElementsAre;

/// Catches a store up. During each read of the file, another thread looks at the catalog. Returns
/// all that it saw, as "rewinds: next sequence of k".
std::set<std::string> seen_while_catching_up(TappedDisk& disk, const Store& store) {
    const auto log = must(detail::Access::handle(store).live())->current();
    const auto look = [&] {
        return log->inspect([&](const detail::Catalog& catalog) {
            const detail::KeyState* key = catalog.find("k");
            return std::to_string(log->rewinds()) + ": " + std::to_string(key ? key->row.next : 1);
        });
    };
    std::vector<std::future<std::string>> looks;
    bool is_blocked = false;
    disk.before_read = [&](std::uint64_t) {
        if (is_blocked) return;
        looks.push_back(std::async(std::launch::async, look));
        is_blocked = looks.back().wait_for(std::chrono::minutes{1}) != std::future_status::ready;
    };
    must(log->catch_up());
    disk.before_read = [](std::uint64_t) {};
    EXPECT_FALSE(is_blocked) << "a look at the catalog waited for the disk";
    std::set<std::string> seen{look()};
    for (std::future<std::string>& one : looks) seen.insert(one.get());
    return seen;
}

TEST_P(Engine, ALookAtTheCatalogDoesNotWaitForAThreadThatReadsFrames) {
    Store writer = open_without_threads();
    const Store follower = open({.read_only = true});
    append_noise(writer, "k", 3, 100'000);
    EXPECT_THAT(seen_while_catching_up(*disk, follower),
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
    EXPECT_THAT(seen_while_catching_up(*disk, follower), ElementsAre("0: 5", "1: 4"));
}

}  // namespace
}  // namespace streamfile::testing
