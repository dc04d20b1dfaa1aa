#include "tests/runtime/pubsub/pubsub_test.hpp"
#include "tests/support/process.hpp"

#include <fmt/format.h>
#include <csignal>
#include <set>
#include <thread>

namespace streamfile::testing::pubsub {
namespace {

class Processes : public PubSubTest {
protected:
    [[nodiscard]] std::set<std::string> distinct() const {
        const Lines lines = seen.lines();
        return {lines.begin(), lines.end()};
    }
};

TEST_F(Processes, TwoConsumersShareASubscriptionAndNothingIsLostWithTheOneThatIsKilled) {
    constexpr std::size_t count = 300;
    create("work", "consumer.work");
    start();
    Child victim{{built("tests/runtime/pubsub/consumer"), project, "20"}};
    Child survivor{{built("tests/runtime/pubsub/consumer"), project, "1000000"}};
    std::jthread publisher{[&] {
        for (const std::string& number : numbers(count)) {
            publish({"work", number});
            pass(20ms);
        }
    }};
    for (std::string line; (line = victim.read_line().value()) != "stuck";) seen.add(line);
    victim.signal(SIGKILL);
    EXPECT_EQ(victim.wait().status, 128 + SIGKILL);
    EXPECT_THAT(seen.lines(), SizeIs(20));

    while (distinct().size() < count) seen.add(survivor.read_line().value());
    EXPECT_THAT(distinct(), UnorderedElementsAreArray(numbers(count)));
    survivor.signal(SIGTERM);
    EXPECT_EQ(survivor.wait().status, 0);
}

TEST_F(Processes, TheOutboxDeliversEveryRecordHoweverItIsKilled) {
    constexpr std::size_t kills = 20;
    constexpr std::size_t records_per_kill = 100;
    broker().subscribe("events", note());
    start();
    const TempDir directory;
    const std::string path = directory / "outbox.ss";
    const Command outbox{built("examples/outbox/outbox"), path, "out", project, "events"};
    Store store = must(Store::open(path));
    must(store.append("out", "cannot be carried", Headers{{"a", "\xff"}}));

    std::mt19937_64 random = seeded_random();
    std::size_t appended = 0;
    std::size_t kills_with_work_left = 0;
    for (std::size_t kill = 0; kill < kills; ++kill) {
        Batch batch;
        while (appended < (kill + 1) * records_per_kill) {
            const std::string partition = random() % 2 == 0 ? "" : std::to_string(random() % 8);
            batch.add({"out", std::to_string(++appended), {}, partition});
        }
        must(store.commit(batch));
        const std::size_t enough = distinct().size() + 1 + random() % (records_per_kill / 2);
        Child child{outbox};
        until([&] { return distinct().size() >= enough; });
        child.signal(SIGKILL);
        EXPECT_EQ(child.wait().status, 128 + SIGKILL);
        if (must(subscriptions(store)).at(0).lag > 0) ++kills_with_work_left;
    }
    EXPECT_GT(kills_with_work_left, 0);

    Child child{outbox};
    until([&] { return distinct().size() == appended; });
    until([&] {
        const SubscriptionInfo stored = must(subscriptions(store)).at(0);
        return stored.lag == 0 && stored.waiting_retries == 0;
    });
    child.signal(SIGTERM);
    EXPECT_EQ(child.wait().status, 0);
    EXPECT_THAT(distinct(), UnorderedElementsAreArray(numbers(appended)));
    Reader dead = must(store.read("out.dead"));
    EXPECT_EQ(must(dead.next()).value().payload, "cannot be carried");
    EXPECT_FALSE(must(dead.next()));
    fmt::print("{} of {} kills left work; {} deliveries of {} records\n", kills_with_work_left,
               kills, seen.lines().size(), appended);
}

TEST_F(Processes, ThePaymentsProgramChargesDropsAndReviews) {
    Child child{{built("examples/payments/payments"), project, "visa", "declined", "unreachable"}};
    while (seen.lines().size() < 8) seen.add(child.read_line().value());
    child.signal(SIGINT);
    EXPECT_EQ(child.wait().status, 0);
    EXPECT_THAT(seen.lines(),
                ::testing::IsSupersetOf(
                    {"payment 1, delivery 1: charged", "payment 2, delivery 1: declined",
                     "payment 3, delivery 5: unreachable", "review: payment 3"}));
}

}  // namespace
}  // namespace streamfile::testing::pubsub
