// A job queue under faults: simulated, and with real processes that are killed and stopped.

#include <streamfile/operations.hpp>
#include <streamfile/subscriptions.hpp>

#include "runtime/app/runner.hpp"
#include "runtime/broker/access.hpp"
#include "tests/support/fork.hpp"
#include "tests/support/runtime_fixture.hpp"
#include "tests/support/sanitized.hpp"
#include "tests/torture/queue_simulation.hpp"
#include "tests/torture/scale.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <thread>

namespace streamfile::testing {
namespace {

using namespace std::chrono_literals;

TEST(Simulation, KeepsAQueuesPromisesThroughCrashesControlsAndClockSteps) {
    if (is_thread_sanitized) GTEST_SKIP() << "simulated processes share one thread";
    const std::uint64_t seeds = setting("TORTURE_QUEUES", 200);
    std::map<std::string, std::uint64_t> events;
    for (std::uint64_t seed = first_seed(); seed < first_seed() + seeds; ++seed) {
        QueueSimulation simulation{seed, setting("TORTURE_TELL", 0) != 0};
        std::string violation;
        try {
            violation = simulation.run(500);
        } catch (const std::exception& error) {
            violation = error.what();
        }
        EXPECT_EQ(violation, "") << "TORTURE_SEED=" << seed;
        for (const auto& [event, count] : simulation.events()) events[event] += count;
    }
    fmt::print("{}\n", events);
    for (const char* event : {"kill", "power cut", "takeover", "delayed job", "hurry", "cancel",
                              "pause", "seek back", "seek forward", "step back", "step forward"}) {
        EXPECT_TRUE(events[event] > seeds / 4 || seeds < 50) << event;
    }
}

/// The machine's clock, with an error that all processes share.
class WrongClock final : public detail::Clock {
public:
    [[nodiscard]] detail::Instant now() const override { return right_->now(); }
    [[nodiscard]] Timestamp wall() const override { return right_->wall() + error->load(); }
    void sleep_until(detail::Instant deadline) override { right_->sleep_until(deadline); }

    std::shared_ptr<std::atomic<std::chrono::hours>> error =
        shared_value<std::atomic<std::chrono::hours>>();

private:
    std::shared_ptr<detail::Clock> right_ = detail::system_clock();
};

/// The test's own process only reads the file, so that it has no threads when it forks.
class RealQueue : public ::testing::TestWithParam<Ordering> {
protected:
    static constexpr std::size_t jobs_per_round = 40;
    static constexpr std::size_t lanes = 7;

    [[nodiscard]] bool work(std::uint64_t seed) const {
        Dice dice{seed};
        App app{"app", {.log = [](const LogEvent&) {}}};
        Subscription& subscription =
            app.broker(FileBroker{path}).subscribe("job.*", [&](const Record&, Context& context) {
                std::this_thread::sleep_for(100us * dice.below(20));
                const Outcome finished = QueueModel::finish(context, true);
                return dice.one_in(8) ? dice.pick({retry(), retry_after(20ms), postpone(20ms)})
                                      : finished;
            });
        subscription.name(QueueModel::subscription).shared().workers(1, GetParam()).timeout(200ms);
        subscription.backoff({.initial = 1ms, .ceiling = 10ms});
        if (GetParam() != Ordering::none) subscription.retry_in_order();
        detail::AppEnvironment environment;
        environment.engine.clock = clock;
        must(
            detail::RuntimeAccess::runner(app)->start(environment, detail::Runner::Drive::threads));
        must(app.wait());
        return false;
    }

    [[nodiscard]] bool in_process(const std::function<void(Store&)>& use) const {
        return Fork{[&] {
                   detail::Environment environment;
                   environment.clock = clock;
                   Store store = must(detail::Handle::open(path, {}, environment));
                   use(store);
                   return store.close().has_value();
               }}
            .succeeds();
    }

    /// One job in ten is delayed, and every other one of those for an hour.
    [[nodiscard]] bool add_jobs() {
        Batch batch;
        for (std::size_t left = jobs_per_round; left > 0; --left) {
            const std::size_t number = model.jobs.size();
            const std::string key = fmt::format("job.{}", number % lanes % 2);
            const std::string partition = std::to_string(number % lanes);
            const std::string payload = std::to_string(number);
            NewRecord record{.key = key, .payload = payload, .partition_key = partition};
            if (number % 10 == 0)
                record.deliver_at = clock->wall() + (number % 20 == 0 ? 1h : 30ms);
            batch.add(record);
            model.jobs.push_back({GetParam() == Ordering::none ? "" : partition, number % 10 == 0});
        }
        return in_process([&](Store& store) { must(store.commit(batch)); });
    }

    [[nodiscard]] std::optional<SubscriptionInfo> stored() const {
        const auto all = must(subscriptions(must(Store::open(path, {.read_only = true}))));
        return all.empty() ? std::nullopt : std::optional{all[0]};
    }

    TempDir directory;
    std::filesystem::path path = directory / "queue.ss";
    std::shared_ptr<WrongClock> clock = std::make_shared<WrongClock>();
    QueueModel model;
};

TEST_P(RealQueue, RealProcessesLoseNoJobToKillsControlsAndClockSteps) {
    Dice dice{first_seed()};
    std::array<std::optional<Fork>, 4> workers;
    const auto start = [&](std::optional<Fork>& worker) {
        worker.reset();
        worker.emplace([&, seed = dice.any()] { return work(seed); });
    };
    const auto control = [&](auto function) {
        return in_process([&](Store& store) { must(function(store, QueueModel::subscription)); });
    };
    const auto hurry = [](Store& store, std::string_view name) {
        return hurry_waiting(store, name);
    };
    ASSERT_TRUE(add_jobs());
    for (std::optional<Fork>& worker : workers) start(worker);
    eventually([&] { return stored().has_value(); });

    for (std::uint64_t kills = setting("TORTURE_KILLS", 20); kills > 0; --kills) {
        ASSERT_TRUE(add_jobs());
        std::optional<Fork>& worker = workers.at(dice.below(workers.size()));
        std::this_thread::sleep_for(1ms * dice.below(30));
        ASSERT_TRUE(worker && worker->is_running());
        if (kills % 7 == 0) {
            worker->signal(SIGSTOP);
            std::this_thread::sleep_for(500ms);
            worker->signal(SIGCONT);
        } else {
            start(worker);
        }
        if (kills % 3 == 0) *clock->error = dice.pick({-48h, 0h, 48h});
        ASSERT_TRUE(kills % 4 != 0 || control(hurry));
        ASSERT_TRUE(kills % 5 != 0 || control(streamfile::pause));
        ASSERT_TRUE(kills % 5 != 4 || control(resume));
        if (kills == 11) {
            // What is done during the pause lies before the seek.
            ASSERT_TRUE(in_process([&](Store& store) {
                must(streamfile::pause(store, QueueModel::subscription));
                std::this_thread::sleep_for(500ms);
                must(seek(store, QueueModel::subscription, Position::beginning()));
            }));
            model.check(must(Store::open(path, {.read_only = true})),
                        QueueModel::Event::seek_to_beginning);
            ASSERT_TRUE(control(resume));
        }
    }

    // Only the jobs that are delayed for an hour may need help, however wrong the clock now is.
    *clock->error = -96h;
    ASSERT_TRUE(control(resume));
    for (std::optional<Fork>& worker : workers) start(worker);
    const auto is_left_with = [&](std::size_t waiting) {
        const SubscriptionInfo info = stored().value_or(SubscriptionInfo{});
        return info.lag == 0 && info.waiting_retries <= waiting;
    };
    eventually([&] { return is_left_with(model.jobs.size() / 20); });
    eventually([&] { return control(hurry) && is_left_with(0); });
    const Store store = must(Store::open(path, {.read_only = true}));
    model.check(store, QueueModel::Event::all_done);
    model.check_count(store);
    EXPECT_EQ(model.violation, "") << "TORTURE_SEED=" << first_seed();
}

INSTANTIATE_TEST_SUITE_P(With, RealQueue,
                         ::testing::Values(Ordering::none, Ordering::per_partition),
                         [](const auto& one) {
                             return one.param == Ordering::none ? "NoOrder" : "Lanes";
                         });

}  // namespace
}  // namespace streamfile::testing
