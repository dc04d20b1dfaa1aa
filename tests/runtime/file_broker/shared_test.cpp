// Tests of subscriptions that several apps share. tests/torture has those with faults.

#include <streamfile/operations.hpp>

#include "engine/io/disk.hpp"
#include "tests/support/fork.hpp"
#include "tests/support/process.hpp"
#include "tests/support/runtime_fixture.hpp"
#include "tests/support/sanitized.hpp"

#include <fmt/format.h>
#include <latch>
#include <list>
#include <nlohmann/json.hpp>
#include <thread>

namespace streamfile::testing::runtime {
namespace {

class Shared : public FileTest {
protected:
    using Function = std::function<Outcome(const Record&, Context&)>;
    using Tune = std::function<void(Subscription&)>;

    App& join(const Function& handler, const Tune& tune = {}, std::string_view key = "in") {
        App& app = apps.emplace_back(make_app());
        Subscription& subscription =
            app.broker(FileBroker{path}).subscribe(key, handler).name("s").shared();
        if (tune) tune(subscription);
        must(app.start());
        return app;
    }
    /// Runs a member in this process for ever. It is for a `Fork`.
    bool serve(const Function& handler, const Tune& tune = {}, std::string_view key = "in") {
        return join(handler, tune, key).wait().has_value();
    }
    void wait_until_done() const {
        eventually([&] {
            const auto all = must(subscriptions(must(Store::open(path, {.read_only = true}))));
            return !all.empty() && all[0].lag == 0 && all[0].waiting_retries == 0;
        });
    }
    static Outcome relay(const Record& record, Context& context) {
        context.publish("out", record.payload);
        return ack();
    }

    std::list<App> apps;
};

TEST_F(Shared, FourAppsHandleFourJobsAtOnce) {
    std::latch all_busy{4};
    for (int count = 0; count < 4; ++count) {
        join([&](const Record& record, Context& context) {
            all_busy.arrive_and_wait();
            return relay(record, context);
        });
    }
    append_numbers(4);
    wait_until_done();
    EXPECT_EQ(sorted(stored("out")), numbers(4));
    for (App& app : apps) EXPECT_EQ(app.stats().at(0).acked, 1);
}

TEST_F(Shared, JobsThatWereClaimedBehindALongOneGoToAnotherApp) {
    std::latch may_end{1};
    append_numbers(5000);
    const auto handler = [&](const Record& record, Context& context) {
        if (record.payload == "3000") {
            seen.add("busy");
            may_end.wait();
        }
        return relay(record, context);
    };
    join(handler);
    seen.wait_for(1);
    join(handler);
    eventually([&] { return stored("out").size() == 4999; });
    may_end.count_down();
    wait_until_done();
    EXPECT_EQ(sorted(stored("out")), sorted(numbers(5000)));
}

TEST_F(Shared, LanesKeepTheirOrderAcrossAppsAndRetries) {
    constexpr std::size_t lanes = 9;
    std::array<std::atomic<int>, lanes> busy{};
    for (int count = 0; count < 3; ++count) {
        join(
            [&](const Record& record, Context& context) {
                const std::size_t number = std::stoul(std::string{record.payload});
                EXPECT_EQ(++busy.at(number % lanes), 1);
                std::this_thread::yield();
                --busy.at(number % lanes);
                return number % 50 == 0 && context.attempt() < 3 ? retry_after(2ms)
                                                                 : relay(record, context);
            },
            [](Subscription& one) { one.workers(2, Ordering::per_partition).retry_in_order(); });
    }
    append_numbers(2000, lanes);
    wait_until_done();
    std::array<std::size_t, lanes> last{};
    for (const std::string& payload : stored("out")) {
        const std::size_t number = std::stoul(payload);
        EXPECT_EQ(std::exchange(last.at(number % lanes), number),
                  number > lanes ? number - lanes : 0);
    }
    EXPECT_THAT(stored("out"), SizeIs(2000));
}

TEST_F(Shared, TheRateLimitIsForAllTogether) {
    for (int count = 0; count < 3; ++count) {
        join(relay, [](Subscription& one) { one.rate_limit(5, 1h); });
    }
    append_numbers(30);
    eventually([&] { return stored("out").size() >= 5; });
    std::this_thread::sleep_for(200ms);
    for (App& app : apps) must(app.stop());
    EXPECT_THAT(stored("out"), SizeIs(5));
}

TEST_F(Shared, AnAppThatDoesNotShareStandsByAndThenGoesOn) {
    App& member = join(relay);
    App sole = make_app();
    sole.broker(FileBroker{path}).subscribe("in", relay).name("s");
    must(sole.start());
    append_numbers(10);
    wait_until_done();
    EXPECT_EQ(sole.stats().at(0).state, SubscriptionState::standby);
    must(member.stop());
    append("in", {"11"});
    wait_until_done();
    EXPECT_EQ(stored("out"), numbers(11));
}

TEST_F(Shared, ASubscriptionThatFailsLeavesItsMessagesWhileItsAppGoesOn) {
    App& failing = apps.emplace_back(make_app());
    FileBroker& file = failing.broker(FileBroker{path});
    file.subscribe("in", [](const Record&) -> Outcome { throw std::runtime_error{"bug"}; })
        .name("s")
        .shared()
        .on_exception(OnFailure::stop);
    file.subscribe("other", note()).name("t");
    must(failing.start());
    append_numbers(3);
    eventually([&] { return failing.stats().at(0).state == SubscriptionState::failed; });
    join(relay);
    wait_until_done();
    // The new member may claim the later messages before the failed one has given back the first.
    EXPECT_EQ(sorted(stored("out")), numbers(3));
}

TEST_F(Shared, AnOperatorOnTheAppsOwnStoreGetsItsTurn) {
    Store store = must(Store::open(path));
    App app = make_app();
    app.broker(FileBroker{store})
        .subscribe("in",
                   [](const Record& record, Context& context) {
                       if (record.payload != "busy") return retry_after(1h);
                       context.publish("in", record.payload);
                       return ack();
                   })
        .name("s")
        .visibility(Durability::written);
    append_numbers(9000);
    must(app.start());
    append("in", {"busy"});
    eventually([&] { return app.stats().at(0).acked > 10; });
    EXPECT_EQ(must(cancel_waiting(store, "s")), 9000);
}

class SharedByProcesses : public Shared {
protected:
    void SetUp() override {
        if (is_thread_sanitized) GTEST_SKIP() << "the sanitizer allows no threads after a fork";
        ASSERT_TRUE(add({}));
    }
    /// Appends in another process, so that this one has no threads when it forks.
    bool add(const Lines& payloads) {
        return Fork{[&] {
                   append("in", payloads);
                   return true;
               }}
            .succeeds();
    }
};

TEST_F(SharedByProcesses, AStoppedProcessLosesItsMessageAndItsLateAnswerDoesNotCount) {
    ASSERT_TRUE(add({"1"}));
    const auto tune = [](Subscription& one) { one.timeout(200ms); };
    const auto answers = shared_number();
    const auto may_answer = shared_number();
    const Fork stopped{[&] {
        return serve(
            [&](const Record& record, Context& context) {
                while (record.payload == "1" && *may_answer == 0) {
                    std::this_thread::sleep_for(2ms);
                    if (raise(SIGSTOP) != 0) return drop();
                }
                ++*answers;
                return relay(record, context);
            },
            tune);
    }};
    ASSERT_TRUE(stopped.stops());
    // A process that is stopped while it has the write lock would hold up all others.
    while (must(must(detail::system_disk()->open(path, {.read_only = true}))->is_locked())) {
        stopped.signal(SIGCONT);
        ASSERT_TRUE(stopped.stops());
    }
    *may_answer = 1;
    {
        const Fork other{[&] { return serve(relay, tune); }};
        wait_until_done();
    }
    stopped.signal(SIGCONT);
    ASSERT_TRUE(add({"2"}));
    wait_until_done();
    EXPECT_EQ(*answers, 2);
    EXPECT_EQ(stored("out"), numbers(2));
}

TEST_F(SharedByProcesses, AMessageThatKillsEachProcessBecomesADeadLetter) {
    ASSERT_TRUE(add(numbers(100)));
    const auto work = [&] {
        return serve(
            [&](const Record& record, Context& context) {
                if (record.payload == "50") _exit(3);
                return relay(record, context);
            },
            [](Subscription& one) { one.max_attempts(2).dead_letter("dead"); });
    };
    std::array<std::optional<Fork>, 2> workers;
    eventually([&] {
        for (std::optional<Fork>& worker : workers) {
            if (!worker || !worker->is_running()) worker.emplace(work);
        }
        return stored("out").size() == 99 && !stored("dead").empty();
    });
    EXPECT_THAT(stored("dead"), ElementsAre("50"));
}

TEST_F(SharedByProcesses, AHundredCountEachOfThousandsOfKeysOnce) {
    constexpr int keys = 3000;
    std::list<Fork> workers;
    for (int count = 0; count < 100; ++count) {
        workers.emplace_back([&] {
            return serve(
                relay, [](Subscription& one) { one.workers(1, Ordering::per_key); }, "in.*");
        });
    }
    Batch batch;
    for (int number = 1; number <= keys; ++number) {
        batch.add(fmt::format("in.{}", number), std::to_string(number));
    }
    must(must(Store::open(path)).commit(batch));
    wait_until_done();
    EXPECT_EQ(sorted(stored("out")), sorted(numbers(keys)));
}

TEST_F(SharedByProcesses, TheJobsExampleRunsEachJobOnceAlthoughWorkersAreKilled) {
    const std::string jobs = built("examples/jobs/jobs");
    for (const char* job : {R"({"name":"later","delay_ms":300})", R"({"name":"plain"})",
                            R"({"name":"again","every_ms":20,"work_ms":10,"runs":20})",
                            R"({"name":"urgent","is_urgent":true})"}) {
        ASSERT_EQ(run({jobs, path, "add", job}).status, 0);
    }
    std::array<std::optional<Child>, 2> workers;
    for (std::size_t turn = 0; turn < 6; ++turn) {
        workers.at(turn % 2).emplace(Command{jobs, path, "work"});
        eventually([&] { return stored("done").size() > 3 * turn; });
    }
    wait_until_done();
    eventually([&] { return stored("done").size() >= 23; });
    Lines done;
    for (const std::string& line : stored("done")) {
        const auto one = nlohmann::json::parse(line);
        done.push_back(fmt::format("{} {}", one["name"].get<std::string>(), one["run"].get<int>()));
    }
    Lines expected{"urgent 1", "plain 1", "later 1"};
    for (const std::string& run : numbers(20)) expected.push_back("again " + run);
    EXPECT_EQ(sorted(done), sorted(expected));
    EXPECT_EQ(run({jobs, path, "add", "{"}).status, 1);
}

}  // namespace
}  // namespace streamfile::testing::runtime
