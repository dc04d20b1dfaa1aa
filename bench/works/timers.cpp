#include "bench/works/works.hpp"
#include "format/errors/try.hpp"
#include "runtime/timers/timer_wheel.hpp"

#include <queue>
#include <random>

namespace streamfile::bench {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t timer_count = 1'000'000;
constexpr Clock::duration timer_span = 60s;
constexpr Clock::time_point timer_origin{};

/// The baseline: a binary heap with the interface of `TimerWheel`.
class TimerHeap {
public:
    explicit TimerHeap(Clock::time_point /*origin*/) {}

    void schedule(Clock::time_point deadline, std::uint64_t value) {
        heap_.emplace(deadline, value);
    }
    std::optional<std::uint64_t> pop(Clock::time_point now) {
        if (heap_.empty() || heap_.top().first > now) return std::nullopt;
        const std::uint64_t value = heap_.top().second;
        heap_.pop();
        return value;
    }

private:
    using Timer = std::pair<Clock::time_point, std::uint64_t>;
    std::priority_queue<Timer, std::vector<Timer>, std::greater<>> heap_;
};

template <class Timers>
Arena::Candidate timers_candidate(const Method& method) {
    return {method, [method]() -> Result<Sample> {
                std::mt19937_64 random;
                std::vector<Clock::time_point> deadlines(timer_count);
                for (auto& deadline : deadlines) {
                    deadline = timer_origin + Clock::duration{random() % timer_span.count()};
                }
                std::uint64_t expected = 0;
                for (std::uint64_t value = 0; value < timer_count; ++value) {
                    const auto due = std::chrono::ceil<std::chrono::milliseconds>(deadlines[value]);
                    expected += value * Clock::time_point{due}.time_since_epoch().count();
                }

                const Clock::time_point start = Clock::now();
                Timers timers{timer_origin};
                for (std::uint64_t value = 0; value < timer_count; ++value) {
                    timers.schedule(deadlines[value], value);
                }
                std::uint64_t sum = 0;
                for (auto now = timer_origin; now <= timer_origin + timer_span; now += 1ms) {
                    while (const auto value = timers.pop(now)) {
                        sum += *value * now.time_since_epoch().count();
                    }
                }
                const Seconds took = Clock::now() - start;
                SF_TRY(check_read_back(method, sum == expected));
                return per_second(timer_count, took);
            }};
}

}  // namespace

Result<void> measure_timers(Arena& arena) {
    return arena.run_turns(work::timers,
                           {timers_candidate<detail::TimerWheel>({"streamfile", "timer wheel"}),
                            timers_candidate<TimerHeap>({"raw", "std::priority_queue"})});
}

}  // namespace streamfile::bench
