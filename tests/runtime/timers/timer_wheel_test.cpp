#include "runtime/timers/timer_wheel.hpp"

#include "tests/support/runtime_fixture.hpp"

#include <map>

namespace streamfile::testing::runtime {
namespace {

using detail::Instant;
using detail::TimerWheel;

/// Returns a delay of up to a year. Every order of magnitude is equally likely.
std::chrono::nanoseconds any_delay(std::mt19937_64& random) {
    constexpr auto year = static_cast<std::uint64_t>(std::chrono::nanoseconds{366 * 24h}.count());
    return std::chrono::nanoseconds{(random() % year) >> (random() % 56)};
}

TEST(TimerWheel, AgreesWithASortedModel) {
    std::mt19937_64 random = seeded_random();
    for (int round = 0; round < 200; ++round) {
        const Instant origin{any_delay(random)};
        Instant now = origin;
        TimerWheel wheel{origin};
        std::multimap<Instant, std::uint64_t> model;
        for (std::uint64_t step = 0; step < 500; ++step) {
            if (const std::uint64_t choice = random() % 10; choice < 7) {
                // Some timers reuse the earliest waiting deadline. They then share a tick with an
                // older timer, which may have been scheduled on a higher level of the wheel.
                const Instant deadline =
                    choice == 0 && !model.empty() ? model.begin()->first : now + any_delay(random);
                const auto tick = std::chrono::ceil<std::chrono::milliseconds>(deadline - origin);
                model.emplace(origin + tick, step);
                wheel.schedule(deadline, step);
            } else {
                now += any_delay(random);
                for (; !model.empty() && model.begin()->first <= now; model.erase(model.begin())) {
                    ASSERT_EQ(wheel.pop(now), model.begin()->second);
                }
                ASSERT_EQ(wheel.pop(now), std::nullopt);
            }
            const Instant next = model.empty() ? Instant::max() : model.begin()->first;
            ASSERT_EQ(wheel.next_deadline(), next);
        }
    }
}

TEST(TimerWheel, TakesDeadlinesInThePastAndAtTheEndOfTime) {
    const Instant origin{1h};
    TimerWheel wheel{origin};
    wheel.schedule(Instant::max(), 1);
    EXPECT_EQ(wheel.next_deadline(), Instant::max());
    wheel.schedule(Instant{}, 3);
    wheel.schedule(Instant{}, 2);
    EXPECT_EQ(wheel.pop(origin), 3);
    EXPECT_EQ(wheel.pop(origin), 2);
    EXPECT_EQ(wheel.pop(origin + std::chrono::years{200}), std::nullopt);
}

}  // namespace
}  // namespace streamfile::testing::runtime
