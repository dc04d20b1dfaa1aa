#include "engine/write/group_commit.hpp"

#include <gtest/gtest.h>
#include <thread>

namespace streamfile::detail {
namespace {

TEST(GroupCommit, CarriesEachRiderOnATripThatBeganAfterItCameAndNeverMakesTwoAtOnce) {
    constexpr int threads = 8;
    constexpr int rides = 200;
    const auto clock = system_clock();
    GroupCommit convoy{*clock};
    std::mutex mutex;
    int begun = 0;
    int ended = 0;
    std::vector<std::jthread> riders;
    for (int thread = 0; thread < threads; ++thread) {
        // They leave one by one, so that trips wait for riders who never come.
        riders.emplace_back([&, thread] {
            for (int ride = 0; ride < rides + 10 * thread; ++ride) {
                GroupCommit::Lock lock{mutex};
                const int begun_before = begun;
                convoy.ride(lock, [&] {
                    EXPECT_EQ(begun++, ended);
                    lock.unlock();
                    std::this_thread::sleep_for(std::chrono::microseconds{100});
                    lock.lock();
                    ++ended;
                });
                EXPECT_GT(ended, begun_before);
            }
        });
    }
    riders.clear();
    EXPECT_LT(ended, threads * rides);
}

}  // namespace
}  // namespace streamfile::detail
