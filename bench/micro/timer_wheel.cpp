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

    detail::TimerWheel::Timer schedule(std::uint64_t value) {
        return wheel.schedule(now + std::chrono::milliseconds{1 + random() % 60'000}, value);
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

/// Each iteration fires one timer, and schedules and cancels another. Firing advances the time,
/// which the wheel needs in order to drop cancelled timers.
void fire_schedule_and_cancel(benchmark::State& state) {
    BusyWheel busy(state.range(0));
    for (std::uint64_t value = state.range(0); state.KeepRunning(); ++value) {
        busy.turn();
        busy.wheel.cancel(busy.schedule(value));
    }
}
BENCHMARK(fire_schedule_and_cancel)->ArgName("waiting")->Arg(1000)->Arg(1'000'000);

}  // namespace
}  // namespace streamfile::bench
