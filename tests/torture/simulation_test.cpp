#include "tests/torture/simulation.hpp"

#include "tests/support/sanitized.hpp"
#include "tests/torture/scale.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>

namespace streamfile::testing {
namespace {

constexpr std::uint64_t crashes_per_seed = 10;
constexpr std::string_view nested_locks =
    "simulated processes share one thread, where the sanitizer takes their locks for a deadlock";

bool is_verbose() {
    return setting("TORTURE_TELL", 0) != 0;
}

TEST(Simulation, KeepsEveryPromiseThroughCrashesAndErrors) {
    if (is_thread_sanitized) GTEST_SKIP() << nested_locks;
    const std::uint64_t seeds = (setting("TORTURE_CRASHES", 1000) - 1) / crashes_per_seed + 1;
    Simulation::Crashes total;
    std::uint64_t sleeps = 0;
    std::uint64_t ordered_deliveries = 0;
    for (std::uint64_t seed = first_seed(); seed < first_seed() + seeds; ++seed) {
        Simulation simulation{seed, is_verbose()};
        simulation.run_crashes(crashes_per_seed);
        EXPECT_EQ(simulation.violation(), "") << "TORTURE_SEED=" << seed;
        sleeps += simulation.sleeps();
        ordered_deliveries += simulation.ordered_deliveries();
        total.kills += simulation.crashes().kills;
        total.power_cuts += simulation.crashes().power_cuts;
        total.in_recovery += simulation.crashes().in_recovery;
    }
    // Otherwise the checks for lost wake-ups and of order would have had nothing to check.
    EXPECT_TRUE((sleeps > 0 && ordered_deliveries > 10 * seeds) || seeds < 20);
    fmt::print("{} power cuts and {} kills from seed {} on, {} of them during recovery\n",
               total.power_cuts, total.kills, first_seed(), total.in_recovery);
}

TEST(Simulation, IsReplayedExactlyByItsSeed) {
    if (is_thread_sanitized) GTEST_SKIP() << nested_locks;
    const auto trace_of = [](std::uint64_t seed) {
        Simulation simulation{seed};
        simulation.run_crashes(crashes_per_seed);
        return std::pair{simulation.trace(), simulation.calls()};
    };
    for (std::uint64_t seed = 1; seed < 4; ++seed) {
        EXPECT_EQ(trace_of(seed), trace_of(seed));
        EXPECT_NE(trace_of(seed), trace_of(seed + 1));
    }
}

TEST(Simulation, KeepsEveryPromiseWhicheverCallFailsOnceOrForGood) {
    if (is_thread_sanitized) GTEST_SKIP() << nested_locks;
    constexpr std::uint64_t actions = 40;
    std::uint64_t runs = 0;
    std::uint64_t workloads = setting("TORTURE_WORKLOADS", 1);
    // A quick run fails only some of the calls.
    const std::uint64_t stride = setting("TORTURE_STRIDE", 17);
    for (std::uint64_t seed = first_seed(); workloads > 0; ++seed) {
        Simulation faultless{seed};
        faultless.run_script(actions, {});
        const std::array all{"compact", "apply retention", "set a policy", "run the app",
                             "start to read"};
        if (!std::ranges::all_of(all, [&](auto what) { return faultless.has_done(what); }))
            continue;
        // The time that a workload takes here grows with the square of its length.
        if (faultless.calls() > 10'000) continue;
        --workloads;
        bool is_reached = true;
        for (std::uint64_t first = setting("TORTURE_CALL", 0); is_reached; first += stride) {
            is_reached = false;
            for (const bool lasts : {false, true}) {
                const int number = (first + seed) % 2 == 0 ? EIO : ENOSPC;
                Simulation simulation{seed, is_verbose()};
                simulation.run_script(actions, [&](std::uint64_t call) {
                    is_reached |= call == first;
                    return call == first || (lasts && call > first) ? number : 0;
                });
                ASSERT_EQ(simulation.violation(), "")
                    << "TORTURE_SEED=" << seed << " TORTURE_CALL=" << first << ", lasting "
                    << lasts;
                ++runs;
            }
        }
    }
    EXPECT_GT(runs, 2 * actions);
    fmt::print("{} runs with a failing call\n", runs);
}

}  // namespace
}  // namespace streamfile::testing
