#include "engine/write/group_commit.hpp"

#include <gtest/gtest.h>
#include <thread>
#include <vector>

namespace streamfile::detail {
namespace {

TEST(GroupCommit, CoversEachWaiterWithASyncThatBeganAfterItCameAndNeverRunsTwoAtOnce) {
    constexpr int threads = 8;
    constexpr int commits = 200;
    const auto clock = system_clock();
    GroupCommit group_commit{*clock};
    /// Guards `group_commit` and the two counts.
    Mutex mutex;
    int begun = 0;
    int ended = 0;
    std::vector<std::jthread> producers;
    for (int thread = 0; thread < threads; ++thread) {
        // Each thread makes a different number of commits, so they end one by one. Some syncs then
        // wait to be joined by a thread that has already ended.
        producers.emplace_back([&, thread] {
            for (int commit = 0; commit < commits + 10 * thread; ++commit) {
                const Lock lock{mutex};
                const int begun_before = begun;
                group_commit.join(mutex, [&]() SF_REQUIRES(mutex) {
                    EXPECT_EQ(begun++, ended);
                    {
                        const Unlock unlock{mutex};
                        std::this_thread::sleep_for(std::chrono::microseconds{100});
                    }
                    ++ended;
                });
                EXPECT_GT(ended, begun_before);
            }
        });
    }
    producers.clear();
    EXPECT_LT(ended, threads * commits);
}

}  // namespace
}  // namespace streamfile::detail
