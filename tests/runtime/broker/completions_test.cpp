#include "runtime/broker/completions.hpp"

#include <gtest/gtest.h>
#include <latch>
#include <numeric>
#include <stdexcept>
#include <thread>
#include <vector>

namespace streamfile::detail {
namespace {

Completions::Wait acknowledged_as(Sequence sequence) {
    return [sequence] { return Result<Appended>{Appended{sequence}}; };
}

TEST(Completions, ACallerThatIsTooFarAheadCompletesTheOldestItself) {
    Completions completions{std::make_shared<Control>("app", LogSink{})};
    std::vector<Sequence> completed;
    for (Sequence sequence = 1; sequence <= Completions::max_waiting + 2; ++sequence) {
        completions.add(acknowledged_as(sequence), [&](const Result<Appended>& result) {
            completed.push_back(result->sequence);
        });
    }
    EXPECT_EQ(completed, (std::vector<Sequence>{1, 2}));

    completions.close();
    std::vector<Sequence> all(Completions::max_waiting + 2);
    std::iota(all.begin(), all.end(), 1);
    EXPECT_EQ(completed, all);
}

TEST(Completions, ALogSinkMaySubmitWhileACompletionWaitsToLog) {
    std::latch in_completion{1};
    std::latch in_sink{1};
    std::size_t completed = 0;
    std::optional<Completions> completions;
    const auto control = std::make_shared<Control>("app", [&](const LogEvent& event) {
        if (event.level != LogLevel::info) return;
        in_sink.count_down();
        for (Sequence sequence = 0; sequence <= Completions::max_waiting; ++sequence) {
            completions->add(acknowledged_as(sequence), [&](const auto&) { ++completed; });
        }
    });
    completions.emplace(control);
    completions->add(acknowledged_as(1), [&](const auto&) {
        in_completion.count_down();
        in_sink.wait();
        throw std::runtime_error{"this is logged"};
    });

    std::thread completer{[&] { completions->step(Instant{}, 1); }};
    in_completion.wait();
    control->log(LogLevel::info, {}, "a line that the sink publishes");
    completer.join();
    completions->close();
    EXPECT_EQ(completed, Completions::max_waiting + 1);
}

}  // namespace
}  // namespace streamfile::detail
