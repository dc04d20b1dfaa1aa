#include <streamfile/inspect.hpp>
#include <streamfile/operations.hpp>

#include "engine/store/handle.hpp"
#include "runtime/dispatch/parked_list.hpp"
#include "tests/support/runtime_fixture.hpp"

#include <fmt/format.h>
#include <array>
#include <atomic>
#include <set>
#include <thread>

namespace streamfile::testing::runtime {
namespace {

class Lanes : public PausedTest {
protected:
    /// Publishes to `in`. The first character of each payload is its partition key.
    void publish_partitioned(const Lines& payloads) {
        if (!test) start();
        for (const std::string& payload : payloads) {
            must(file.publisher().publish("in", payload, {.partition_key = payload.substr(0, 1)}));
        }
        must(test->settle());
    }
};
using LanesOnThreads = FileTest;

TEST_F(Lanes, ARetryInOrderHoldsUpItsOwnLaneUntilItIsGivenUp) {
    const auto handler = [](const Record& record) {
        return record.payload == "a1" ? retry_after(1s) : ack();
    };
    file.subscribe("in", handler)
        .workers(2, Ordering::per_partition)
        .retry_in_order()
        .max_attempts(3)
        .dead_letter("dead");
    publish_partitioned({"a1", "a2", "b1", "a3", "b2"});
    EXPECT_EQ(stats().in_flight, 0);
    EXPECT_EQ(stats().waiting_retries, 1);
    advance(5s);
    EXPECT_THAT(history(), ElementsAre("a1#1@0", "b1#1@0", "b2#1@0", "a1#2@1000", "a1#3@2000",
                                       "a2#1@2000", "a3#1@2000"));
    EXPECT_EQ(test->deliveries("in").at(4).message.headers.find(retry_count), "2");
    EXPECT_THAT(published("dead"), ElementsAre("a1"));
    EXPECT_EQ(must(info(must(test->store()))).records, 6) << "no copies";
}

TEST_F(Lanes, InABatchNothingBehindARetryCounts) {
    const auto handler = [&](std::span<const Record> records, std::span<Context> contexts) {
        std::vector<Outcome> outcomes;
        for (std::size_t index = 0; index < records.size(); ++index) {
            contexts[index].publish(
                "out", fmt::format("{}#{}", records[index].payload, contexts[index].attempt()));
            const bool fails = records[index].payload == "a2" && contexts[index].attempt() == 1;
            outcomes.push_back(fails ? retry_after(1s) : ack());
        }
        return outcomes;
    };
    file.subscribe_batch("in", handler).workers(1, Ordering::per_partition).retry_in_order();
    publish_partitioned({"a1", "a2", "b1", "a3"});
    advance(1s);
    EXPECT_THAT(published("out"), ElementsAre("a1#1", "b1#1", "a2#2", "a3#1"));
}

TEST_F(Lanes, ABusyPartitionDoesNotStarveTheOthers) {
    file.subscribe("in", tokens.handler()).workers(4, Ordering::per_partition).max_in_flight(8);
    Lines payloads;
    for (const std::string& number : numbers(100)) payloads.push_back("a" + number);
    payloads.insert(payloads.end(), {"b1", "c1"});
    publish_partitioned(payloads);
    EXPECT_EQ(tokens.size(), 3);
    for (const std::string& payload : payloads) {
        EXPECT_LE(stats().in_flight, 8);
        must(tokens.take(payload).settle(ack()));
        must(test->settle());
    }
    EXPECT_EQ(stats().lag, 0);
}

TEST_F(Lanes, ThatAreKeysTakeTurns) {
    file.subscribe("k.*", note()).workers(1, Ordering::per_key);
    TestAppOptions options;
    options.records.assign(50, {"k.long", "long"});
    options.records.push_back({"k.short", "short"});
    test = must(TestApp::start(app, options));
    const Lines order = seen.lines();
    EXPECT_THAT(order, SizeIs(51));
    EXPECT_LT(std::ranges::find(order, "short") - order.begin(), 5);
}

TEST_F(Lanes, ASeekKeepsTheWaitOfAnEarlierMessage) {
    const auto handler = [&](const Record& record, Context& context) {
        if (record.payload == "b1") context.seek(Position::sequence(5));
        return record.payload == "a1" && context.attempt() == 1 ? retry_after(1s) : ack();
    };
    file.subscribe("in", handler).workers(1, Ordering::per_partition).retry_in_order();
    publish_partitioned({"a1", "a2", "b1", "a3", "a4"});
    advance(1s);
    EXPECT_THAT(history(), ElementsAre("a1#1@0", "b1#1@0", "a1#2@1000", "a2#1@1000", "a4#1@1000"));
}

TEST_F(Lanes, AReplayRetriesInOrderToo) {
    const auto handler = [](const Record& record, Context& context) {
        return record.payload == "a" && context.attempt() == 1 ? retry_after(1s) : ack();
    };
    file.subscribe("in", handler).replay().retry_in_order();
    test = must(TestApp::start(app, {.records = {{"in", "a"}, {"in", "b"}}}));
    advance(1s);
    EXPECT_THAT(history(), ElementsAre("a#1@0", "a#2@1000", "b#1@1000"));
    EXPECT_EQ(stats().state, SubscriptionState::ended);
}

TEST_F(Lanes, AMessageThatGoesBackToItsLaneDoesNotSeek) {
    const auto handler = [](const Record& record, Context& context) {
        if (record.payload != "a" || context.attempt() > 1) return ack();
        context.seek(Position::end());
        return retry_after(1s);
    };
    file.subscribe("in", handler).replay().retry_in_order();
    test = must(TestApp::start(app, {.records = {{"in", "a"}, {"in", "b"}}}));
    advance(1s);
    EXPECT_THAT(history(), ElementsAre("a#1@0", "a#2@1000", "b#1@1000"));
}

TEST(LanesOfParkedMessages, AgreeWithASet) {
    std::mt19937_64 random = seeded_random();
    detail::ParkedList list;
    std::set<Sequence> model;
    std::vector<Sequence> taken;
    for (Sequence next = 1; next < 20'000;) {
        const std::uint64_t roll = random() % 10;
        if (roll < (next / 1000 % 2 == 0 ? 5U : 1U)) {
            const Sequence first = next + random() % 3;
            next = first + 1 + random() % 3;
            list.push_back({first, next});
            for (Sequence added = first; added < next; ++added) model.insert(added);
        } else if (roll == 9 && !taken.empty()) {
            std::swap(taken[random() % taken.size()], taken.back());
            list.put_back(taken.back());
            model.insert(taken.back());
            taken.clear();
        } else if (!model.empty()) {
            ASSERT_EQ(list.front().first, *model.begin());
            taken.push_back(model.extract(model.begin()).value());
            list.pop_until(taken.back() + 1);
        }
        ASSERT_EQ(list.empty(), model.empty());
    }
}

TEST_F(LanesOnThreads, KeepTheirOrderThroughRetriesAndRestarts) {
    constexpr std::size_t partitions = 7;
    append_numbers(3000, partitions);
    // These have no lock, so the thread sanitizer reports a race if a lane runs twice at once.
    std::array<std::vector<Sequence>, partitions> done;
    std::atomic<std::size_t> calls = 0;
    const auto subscribe = [&](FileBroker& file) {
        const auto handler = [&](const Record& record, Context& context) {
            ++calls;
            std::this_thread::yield();
            if (record.sequence % 11 == 0 && context.attempt() < 3) return retry_after(200us);
            done[record.sequence % partitions].push_back(record.sequence);
            return ack();
        };
        file.subscribe("in", handler)
            .workers(4, Ordering::per_partition)
            .retry_in_order()
            .max_in_flight(16);
    };
    for (std::size_t stop_at = 500; stop_at <= 2500; stop_at += 500) {
        App app = make_app();
        subscribe(app.broker(FileBroker{path}));
        must(app.start());
        eventually([&] { return calls >= stop_at; });
    }
    must(run_until_idle(subscribe));
    EXPECT_EQ(calls, 3000 + 2 * (3000 / 11));
    for (const std::vector<Sequence>& sequences : done)
        EXPECT_TRUE(std::ranges::is_sorted(sequences));
}

TEST_F(LanesOnThreads, InABatchNoAnswerIsStoredBeforeAnEarlierOne) {
    append("in", {"given up", "sets", "stops", "behind"});
    const auto handler = [](std::span<const Record>, std::span<Context> contexts) {
        for (Context& context : contexts) context.publish("out", context.record().payload);
        contexts[1].set("value", "set");
        return std::vector{dead_letter("no"), ack(), Outcome{Outcome::Kind::exception, "a bug"},
                           ack()};
    };
    EXPECT_FALSE(run_until_idle([&](FileBroker& file) {
        file.subscribe_batch("in", handler)
            .retry_in_order()
            .max_attempts(2)
            .dead_letter("dead")
            .on_exception(OnFailure::stop);
    }));
    Lines written;
    for (Reader reader = must(must(Store::open(path)).read_all());
         const auto record = must(reader.next());) {
        if (record->key != "in") written.emplace_back(record->payload);
    }
    EXPECT_THAT(written, ElementsAre("given up", "sets"));
    EXPECT_EQ(stored_subscription().lag, 2);
}

TEST_F(LanesOnThreads, AWaitSurvivesARestartWithItsReasonUntilASeekCancelsIt) {
    append_numbers(3000, 2);
    const auto entries = [&] {
        Lines names;
        must(detail::Access::handle(must(Store::open(path)))
                 .for_each_entry("s", [&](auto name, auto value) {
                     const std::string_view kind = name.substr(0, name.find('/'));
                     names.emplace_back(kind == "serror" ? value : kind);
                 }));
        names.erase(std::unique(names.begin(), names.end()), names.end());
        return names;
    };
    for (const std::uint64_t calls : {1501, 0}) {
        App app = make_app();
        const auto handler = [](const Record& record) {
            return record.sequence == 1 ? retry_after(1h).because("is down") : ack();
        };
        app.broker(FileBroker{path})
            .subscribe("in", handler)
            .workers(2, Ordering::per_partition)
            .retry_in_order();
        must(app.start_polled());
        for (int quiet = 0; quiet < 10;) quiet = must(app.poll(4096)) == 0 ? quiet + 1 : 0;
        must(app.stop());
        EXPECT_EQ(app.stats().at(0).handler_calls, calls);
        EXPECT_EQ(stored_subscription().lag, 1500);
        EXPECT_EQ(stored_subscription().waiting_retries, 1);
    }
    EXPECT_THAT(entries(), ElementsAre("is down", "ssettled", "ssub", "swait", "swaiting"));
    Store store = must(Store::open(path));
    EXPECT_EQ(must(seek(store, "app.in", Position::end())).cancelled_retries, 1);
    EXPECT_THAT(entries(), ElementsAre("ssub"));
}

TEST_F(LanesOnThreads, ASettlementStoresLittleHoweverManyTokensAreOpen) {
    const auto bytes_of_a_settlement = [&](std::size_t open) {
        path = directory / std::to_string(open);
        append_numbers(2 * open);
        Store store = must(Store::open(path, {.durability = Durability::written}));
        std::vector<Token> kept;
        App app = make_app();
        const auto handler = [&](const Record& record, Context& context) {
            if (record.sequence > 2 * open || record.sequence % 2 == 0) return ack();
            kept.push_back(context.defer());
            return deferred();
        };
        app.broker(FileBroker{store}).subscribe("in", handler).max_in_flight(open + 10);
        must(app.start_polled());
        const auto catch_up = [&] {
            eventually(
                [&] { return app.poll(1 << 20) && must(subscriptions(store)).at(0).lag == open; });
            return must(info(store)).written_bytes;
        };
        const std::uint64_t before = catch_up();
        for (int left = 10; left > 0; --left) {
            must(store.append("in", "x"));
            catch_up();
        }
        return catch_up() - before;
    };
    EXPECT_LT(bytes_of_a_settlement(10'000), 3 * bytes_of_a_settlement(0));
}

}  // namespace
}  // namespace streamfile::testing::runtime
