// Tests that send real signals to the services of tests/programs/service.cpp.

#include "tests/support/process.hpp"
#include "tests/support/runtime_fixture.hpp"
#include "tests/support/sanitized.hpp"

#include <fmt/format.h>
#include <csignal>
#include <fstream>
#include <thread>

namespace streamfile::testing::runtime {
namespace {

class AService : public FileTest {
protected:
    [[nodiscard]] Command service(const std::string& mode) const {
        return {built("tests/programs/service"), mode, path};
    }
    void mark_end() const { must(must(Store::open(path)).mark_end_of_stream()); }
};

/// How often the threads of a process have gone to sleep, and so how often they woke.
std::uint64_t wake_ups(const Child& child) {
    std::uint64_t total = 0;
    for (const auto& task :
         std::filesystem::directory_iterator{fmt::format("/proc/{}/task", child.pid())}) {
        std::ifstream status{task.path() / "status"};
        std::string word;
        while (status >> word && word != "voluntary_ctxt_switches:") continue;
        std::uint64_t count = 0;
        status >> count;
        total += count;
    }
    return total;
}

TEST_F(AService, KilledAt200RandomMomentsPutsEveryInputInOnePlaceOnce) {
    std::mt19937_64 random = seeded_random();
    Store store = must(Store::open(path, {.durability = Durability::written}));
    std::size_t inputs = 0;
    for (int kills = 0; kills < 200; ++kills) {
        Child child{service("transform")};
        // One kill in eight comes during start-up.
        if (random() % 8 != 0) {
            ASSERT_EQ(child.read_line(), "started");
        }
        for (std::uint64_t bursts = 1 + random() % 5; bursts > 0; --bursts) {
            Batch batch;
            while (batch.size() < 15) batch.add("in", std::to_string(++inputs));
            must(store.commit(batch));
            std::this_thread::sleep_for(1us * (random() % 8000));
        }
        child.signal(SIGKILL);
        const Finished killed = child.wait();
        ASSERT_EQ(killed.status, 128 + SIGKILL) << killed.err;
        ASSERT_THAT(killed.err, Not(HasSubstr("Sanitizer")));
    }
    EXPECT_THAT(stored("out"), Not(IsEmpty()));
    mark_end();
    ASSERT_EQ(run(service("transform")).status, 0);

    Lines ends = stored("out");
    const Lines dead = stored("dead");
    fmt::print("{} inputs: {} out, {} dead\n", inputs, ends.size(), dead.size());
    EXPECT_TRUE(std::ranges::none_of(ends, [](const auto& one) { return stoi(one) % 13 == 0; }));
    EXPECT_GT(ends.size(), inputs * 3 / 4);
    ends.insert(ends.end(), dead.begin(), dead.end());
    EXPECT_EQ(sorted(ends), sorted(numbers(inputs)));
}

class APoisonedService : public AService, public ::testing::WithParamInterface<const char*> {};

TEST_P(APoisonedService, DeadLettersTheCulpritAlone) {
    append_numbers(1000);
    append("slow", numbers(10));
    mark_end();
    std::string said;
    for (int crashes = 0; crashes < 4; ++crashes) {
        const Finished crashed = run(service(GetParam()));
        ASSERT_EQ(crashed.status, 128 + SIGABRT) << crashed.err;
        said += crashed.out;
    }
    EXPECT_EQ(said, "culprit #1\nculprit #1\nculprit #2\nculprit #3\n");
    const Finished last = run(service(GetParam()));
    ASSERT_EQ(last.status, 0) << last.err;
    EXPECT_THAT(last.err, HasSubstr("after attempt 3: \"the process died"));

    Lines innocent = numbers(1000);
    std::erase(innocent, "500");
    EXPECT_THAT(stored("dead"), ElementsAre("500"));
    EXPECT_EQ(sorted(stored("out")), sorted(innocent));
    EXPECT_EQ(stored("slow.out"), numbers(10));
}

INSTANTIATE_TEST_SUITE_P(Handlers, APoisonedService,
                         ::testing::Values("poison", "poison-in-batches", "poison-in-tokens"));

TEST_F(AService, GoesOnAfterAKillAlthoughASuspectHangs) {
    append("in", {"hang"});
    append_numbers(200);
    for (int kills = 0; kills < 2; ++kills) {
        Child killed{service("jobs")};
        eventually([&] { return killed.read_line() == "hanging"; });
        ASSERT_TRUE(killed.read_line());
        killed.signal(SIGKILL);
        killed.wait();
    }
    Child child{service("jobs")};
    eventually([&] { return stored_subscription().lag == 1; });
    EXPECT_THAT(stored("dead"), IsEmpty()) << "nothing has died alone";
}

TEST_F(AService, GivesUpACulpritThatTakesLongerToKillThanItMayFirstRunAlone) {
    append("in", {"bomb"});
    append_numbers(400);
    mark_end();
    int crashes = 0;
    while (run(service("jobs")).status != 0) ASSERT_LT(++crashes, 6);
    EXPECT_THAT(stored("dead"), ElementsAre("bomb"));
}

TEST_F(AService, SuspectsOnlyWhatWasRunningUnlessTheLockFileIsGone) {
    for (const bool loses_marks : {false, true}) {
        path = directory / (loses_marks ? "window.ss" : "marks.ss");
        append_numbers(1000);
        mark_end();
        ASSERT_EQ(run(service("poison")).status, 128 + SIGABRT);
        if (loses_marks) std::filesystem::remove(path.string() + ".lock");
        // A suspect comes in a batch of its own.
        std::vector<Sequence> alone;
        must(run_until_idle([&](FileBroker& file) {
            file.subscribe_batch("in", [&](std::span<const Record> records) {
                if (records.size() == 1) alone.push_back(records[0].sequence);
                return ack();
            });
        }));
        EXPECT_THAT(alone, ::testing::Contains(500));
        // The window holds at least 8 messages, and may start or end at the culprit. Without a
        // window, a message next to the culprit can still be left over for a batch of one.
        EXPECT_EQ(alone.size() >= 8, loses_marks) << ::testing::PrintToString(alone);
    }
}

TEST_F(AService, KeepsTheDueTimeAndCountOfARetryThroughAKill) {
    append("in", {"wait", "never"});
    Child first{service("echo")};
    eventually([&] { return first.read_line() == "never#1"; });
    eventually([&] { return stored_subscription().lag == 0; });
    first.signal(SIGKILL);
    first.wait();

    Child second{service("echo")};
    eventually([&] { return stored("in").size() == 3 && stored_subscription().lag == 0; });
    second.signal(SIGTERM);
    EXPECT_THAT(second.wait().out, Not(HasSubstr("#1")));
    EXPECT_EQ(stored_subscription().waiting_retries, 1);

    Reader reader = must(must(Store::open(path)).read("in", Position::sequence(2)));
    const Timestamp appended = must(reader.next()).value().timestamp;
    const Record copy = must(reader.next()).value();
    EXPECT_GE(copy.timestamp - appended, 400ms);
    EXPECT_EQ(copy.headers.find(retry_count), "1");
}

TEST_F(AService, StandsByAndTakesOverWhenTheOtherIsKilled) {
    Child first{service("echo")};
    ASSERT_EQ(first.read_line(), "started");
    Child second{service("echo")};
    ASSERT_EQ(second.read_line(), "started");
    append("in", {"a"});
    EXPECT_EQ(first.read_line(), "a#1");
    eventually([&] { return stored_subscription().lag == 0; });

    first.signal(SIGKILL);
    append("in", {"b"});
    first.wait();
    EXPECT_THAT(second.read_line().value_or(""), ::testing::StartsWith("b#"));
    second.signal(SIGINT);
    const Finished finished = second.wait();
    EXPECT_EQ(finished.status, 0);
    EXPECT_EQ(finished.out, "stopped\n");
}

TEST_F(AService, ExitsWithOneIfAHandlerHangsOrItCannotStart) {
    append("in", {"hang"});
    Child child{service("echo")};
    eventually([&] { return child.read_line() == "hang#1"; });
    child.signal(SIGTERM);
    const Finished hung = child.wait();
    EXPECT_EQ(hung.status, 1);
    EXPECT_THAT(hung.err, HasSubstr("subscription app.in: 1 handler(s) outlasted"));

    write_file(path, "some other program's file");
    const Finished refused = run(service("echo"));
    EXPECT_EQ(refused.status, 1);
    EXPECT_THAT(refused.err, HasSubstr(path.string()));
}

TEST_F(AService, ThatIsIdleOrStandsByComesToRest) {
    if (is_sanitized) GTEST_SKIP() << "a sanitizer may run a thread of its own";
    append("in", {"a", "never"});
    Child active{service("echo")};
    eventually([&] { return active.read_line() == "never#1"; });
    Child standby{service("echo")};
    ASSERT_EQ(standby.read_line(), "started");
    EXPECT_NO_THROW(eventually([&] {
        const std::uint64_t before = wake_ups(active) + wake_ups(standby);
        std::this_thread::sleep_for(1100ms);
        return wake_ups(active) + wake_ups(standby) == before;
    }));
}

TEST_F(AService, HoldsAMillionWaitingRetriesInBoundedMemory) {
    if (is_sanitized) GTEST_SKIP() << "a sanitizer's memory is not the service's";
    Store store = must(Store::open(path, {.durability = Durability::written}));
    Batch batch;
    while (batch.size() < 1000) batch.add("in", std::string(256, 'x'));
    for (int left = 1000; left > 0; --left) must(store.submit(batch));
    must(store.flush());

    const auto peak_mib = [&] {
        Command command = service("postpone");
        command.emplace_back("32");
        Child child{command};
        EXPECT_EQ(child.read_line(), "started");
        eventually([&] {
            std::this_thread::sleep_for(50ms);
            return must(subscriptions(store)).at(0).waiting_retries == 1'000'000;
        });
        child.signal(SIGTERM);
        const int peak = std::stoi(child.wait().out) / 1024;
        fmt::print("peak memory: {} MiB\n", peak);
        return peak;
    };
    EXPECT_LT(peak_mib(), 128) << "while they are put off";
    EXPECT_LT(peak_mib(), 128) << "after a restart";
}

TEST_F(AService, TheShippingDemoShipsTwoOrdersAndReviewsOne) {
    const Finished demo = run({built("examples/shipping/shipping"), path});
    EXPECT_EQ(demo.status, 0) << demo.err;
    EXPECT_THAT(demo.out, HasSubstr("order 3, delivery 1: shipped"));
    EXPECT_THAT(demo.out, HasSubstr("order 2, delivery 2: shipped"));
    EXPECT_THAT(demo.out, HasSubstr("order 1 was dead-lettered with retry count 3"));
}

}  // namespace
}  // namespace streamfile::testing::runtime
