#include "engine/share/lock_queue.hpp"
#include "tests/support/engine_fixture.hpp"
#include "tests/support/fork.hpp"

#include <deque>
#include <thread>

namespace streamfile::testing {
namespace {

using namespace std::chrono_literals;

std::shared_ptr<detail::SharedPage> page_of(const std::filesystem::path& path) {
    return std::make_shared<detail::SharedPage>(
        must(detail::system_disk()->share(path, sizeof(detail::SharedPage::Layout), true)));
}

TEST(LockQueue, CallsWritersInOrderAndPassesOverTheStoppedAndTheDead) {
    const TempDir directory;
    write_file(directory / "file", "");
    const auto page = page_of(directory / "file");
    const auto called = shared_number();
    const auto last_pid = shared_number();
    std::deque<std::optional<Fork>> writers;
    for (std::uint64_t number = 1; number <= 5; ++number) {
        writers.emplace_back([&] {
            const detail::QueuePlace place{page_of(directory / "file")};
            *last_pid = getpid();
            while (!must(place.sleep(detail::Instant::clock::now() + 1h))) continue;
            *called = *called * 10 + number;
            return true;
        });
        eventually([&] { return *last_pid != 0; });
        const std::string status = fmt::format("/proc/{}/stat", last_pid->exchange(0));
        eventually([&] { return read_file(status).find(") S ") != std::string::npos; });
    }
    writers[1]->signal(SIGSTOP);
    ASSERT_TRUE(writers[1]->stops());
    writers[2].reset();
    for (const std::size_t next : {0, 3, 4}) {
        detail::call_next_writer(*page);
        ASSERT_TRUE(writers[next]->succeeds());
    }
    EXPECT_EQ(detail::queue_length(*page), 0U);
    writers[1]->signal(SIGCONT);
    ASSERT_TRUE(writers[1]->succeeds());
    EXPECT_EQ(*called, 1452U);
}

TEST_P(Engine, ManyBusyWritersAllGetTurnsThroughStopsAndTheLossOfTheLockFile) {
    constexpr std::uint64_t count = 24;
    open();
    const auto finished = shared_number();
    std::deque<Fork> writers;
    while (writers.size() < count) {
        writers.emplace_back([&, key = fmt::format("k{}", writers.size())] {
            Store store = open({.durability = Durability::written, .lock_timeout = 1min});
            // No writer stops until each has made 1,500 commits.
            for (Sequence next = 1; *finished < count; ++next) {
                must(store.append(key, noise(next, 50)));
                if (next == 1500) ++*finished;
            }
            return store.close().has_value();
        });
    }
    eventually([&] { return std::filesystem::remove(path.string() + ".lock"); });
    for (Fork& writer : writers) {
        writer.signal(SIGSTOP);
        std::this_thread::sleep_for(5ms);
        writer.signal(SIGCONT);
    }
    for (Fork& writer : writers) EXPECT_TRUE(writer.succeeds());
    const Store store = open();
    for (std::uint64_t writer = 0; writer < count; ++writer) {
        EXPECT_GE(check_noise(store.read(fmt::format("k{}", writer)), 50), 1500U);
    }
    EXPECT_THAT(damage(), ::testing::IsEmpty());
}

}  // namespace
}  // namespace streamfile::testing
