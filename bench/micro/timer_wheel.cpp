#include "runtime/timers/timer_wheel.hpp"

#include <benchmark/benchmark.h>
#include <random>

namespace streamfile::bench {
namespace {

/// A timer wheel with a given number of waiting timers, each due within a minute.
struct BusyWheel {
    explicit BusyWheel(std::uint64_t waiting) {
        for (std::uint64_t value = 0; value < waiting; ++value) schedule(value);
    }

    void schedule(std::uint64_t value) {
        wheel.schedule(now + std::chrono::milliseconds{1 + random() % 60'000}, value);
    }

    /// Advances time until a timer fires, and schedules that timer again.
    void turn() {
        std::optional<std::uint64_t> fired;
        while (!(fired = wheel.pop(now))) now = wheel.next_deadline();
        schedule(*fired);
    }

    detail::Instant now{};
    detail::TimerWheel wheel{now};
    std::minstd_rand random;
};

void fire_and_schedule(benchmark::State& state) {
    BusyWheel busy(state.range(0));
    while (state.KeepRunning()) busy.turn();
}
BENCHMARK(fire_and_schedule)->ArgName("waiting")->Arg(1000)->Arg(1'000'000);

}  // namespace
}  // namespace streamfile::bench
