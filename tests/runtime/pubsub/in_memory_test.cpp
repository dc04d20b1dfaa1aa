// Tests of the Pub/Sub broker on real threads, against the in-memory service that `TestApp` uses.
// They do not need Google's client library, so they can run under the thread sanitizer.

#include <streamfile/pubsub_broker.hpp>

#include "runtime/app/runner.hpp"
#include "runtime/broker/access.hpp"
#include "runtime/pubsub/google/connect.hpp"
#include "tests/support/runtime_fixture.hpp"
#include "tests/support/token_threads.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <latch>
#include <thread>

namespace streamfile::detail::pubsub {

// This stub replaces the definition in runtime/pubsub/google, which this program does not link.
Result<std::shared_ptr<Service>> connect_to_google(const std::string& /*project*/,
                                                   PubSubBrokerOptions /*options*/,
                                                   const Periods& /*periods*/) {
    return tl::unexpected(Error{ErrorCode::invalid_argument, "this test has no Google client"});
}

}  // namespace streamfile::detail::pubsub

namespace streamfile::testing::runtime {
namespace {

class PubSubInMemory : public RuntimeTest {
protected:
    static constexpr std::size_t partitions = 6;

    /// An app on its own threads, with one Pub/Sub broker.
    class PubSubApp {
    public:
        explicit PubSubApp(App unstarted) : app(std::move(unstarted)) {}

        void start() {
            detail::Runner& runner = *detail::RuntimeAccess::runner(app);
            must(runner.start({.sandbox = "unused"}, detail::Runner::Drive::threads));
            connection_ = runner.connections().at(0);
            // The in-memory service has no thread of its own. This thread delivers its messages, as
            // the threads of the real client would.
            delivering_ = std::jthread{[this](const std::stop_token& stop) {
                while (!stop.stop_requested()) {
                    if (!connection_->run_deferred_work()) std::this_thread::sleep_for(200us);
                }
            }};
        }

        /// Publishes "1" up to `count` to the topic `work`. The ordering key is the number modulo
        /// `partitions`, and each key has its own publishing thread.
        void publish_numbers(std::size_t count) const {
            std::vector<std::jthread> threads;
            for (std::size_t first = 1; first <= partitions; ++first) {
                threads.emplace_back([first, count, publisher = broker.publisher()] {
                    const PublishOptions options{.partition_key =
                                                     std::to_string(first % partitions)};
                    for (std::size_t number = first; number <= count; number += partitions) {
                        EXPECT_TRUE(publisher.publish("work", std::to_string(number), options));
                    }
                });
            }
        }

        [[nodiscard]] Lines published(std::string_view topic) const {
            Lines payloads;
            must(connection_->read(
                topic, [&](const Record& record) { payloads.emplace_back(record.payload); }));
            return payloads;
        }

        [[nodiscard]] SubscriptionStats stats() const { return app.stats().at(0); }

        App app;
        PubSubBroker& broker = app.broker(PubSubBroker{"shop", {.max_outstanding_messages = 40}});

    private:
        std::shared_ptr<detail::Connection> connection_;
        std::jthread delivering_;
    };

    static std::size_t number_of(const Context& context) {
        return std::stoul(std::string{context.record().payload});
    }

    /// Retries some messages at once and some after a delay, and acks each by its third delivery.
    static Outcome ack_after_retries(const Context& context) {
        if (context.attempt() == 1 && number_of(context) % 5 == 0) return retry();
        if (context.attempt() <= 2 && number_of(context) % 7 == 0) return retry_after(1ms);
        return ack();
    }

    /// Publishes from several threads, stops the app in the middle of its work, and expects that
    /// every publish is answered once and that no message is acked twice.
    void stop_while_busy(PubSubApp& shop) {
        shop.start();
        std::atomic<std::size_t> submitted = 0;
        std::atomic<std::size_t> answered = 0;
        std::atomic<std::size_t> accepted = 0;
        std::atomic<bool> is_refused = false;
        const auto note_answer = [&](const Result<Appended>& result) {
            ++answered;
            if (result) {
                ++accepted;
            } else {
                EXPECT_EQ(result.error().code, ErrorCode::closed);
                is_refused = true;
            }
        };
        {
            std::vector<std::jthread> threads;
            while (threads.size() < 3) {
                threads.emplace_back(
                    [&, publisher = shop.broker.publisher()](const std::stop_token& stop) {
                        while (!is_refused && !stop.stop_requested()) {
                            publisher.submit("work", std::to_string(++submitted), note_answer);
                            std::this_thread::sleep_for(200us);
                        }
                    });
            }
            seen.wait_for(100);
            // A short shutdown timeout may run out while a handler runs. `stop` then fails.
            const Result<void> stopped = shop.app.stop();
            EXPECT_TRUE(stopped || stopped.error().code == ErrorCode::timeout);
            eventually([&] { return is_refused.load(); });
        }
        EXPECT_EQ(answered, submitted);
        EXPECT_THAT(shop.published("work"), SizeIs(accepted.load()));
        EXPECT_EQ(shop.stats().state, SubscriptionState::ended);
        const Lines acked = sorted(seen.lines());
        EXPECT_EQ(std::ranges::adjacent_find(acked), acked.end());
    }
};

TEST_F(PubSubInMemory, PostponingSpendsNoAttemptAndADelayedRecordIsRefused) {
    App app = make_app();
    app.broker(PubSubBroker{"shop"})
        .subscribe("work",
                   [&](const Record&, Context& context) {
                       seen.add(std::to_string(context.attempt()));
                       return seen.lines().size() < 8 ? postpone(1min) : ack();
                   })
        .max_attempts(5)
        .dead_letter("dead");
    TestApp test = must(TestApp::start(app));
    must(test.publish({"work", "a"}));
    must(test.advance(90s));
    EXPECT_THAT(seen.lines(), SizeIs(2));
    must(test.advance(10min));
    EXPECT_EQ(seen.lines(), Lines(8, "1"));
    EXPECT_THAT(
        error_of(test.publish({.key = "work", .payload = "b", .deliver_at = Timestamp{}})).message,
        HasSubstr("only a file"));
}

TEST_F(PubSubInMemory, WorkersRunAtTheSameTime) {
    std::latch all_inside{4};
    const auto handler = [&](const Record& record) {
        all_inside.arrive_and_wait();
        return note()(record);
    };
    PubSubApp shop{make_app()};
    shop.broker.subscribe("work", handler).workers(4);
    shop.start();
    shop.publish_numbers(4);
    seen.wait_for(4);
    EXPECT_EQ(sorted(seen.lines()), numbers(4));
}

TEST_F(PubSubInMemory, EachSubscriptionGetsEachMessageOnceAndAHandlerMayPublish) {
    const auto forward = [](const Record& record, Context& context) {
        context.publish("done", record.payload);
        return ack();
    };
    Journal copies;
    const auto copy_batch = [&](std::span<const Record> records) {
        for (const Record& record : records) copies.add(record.payload);
        return ack();
    };
    PubSubApp shop{make_app()};
    shop.broker.subscribe("work", forward).workers(3);
    shop.broker.subscribe_batch("work", copy_batch).name("copies").batch(7, 1ms).workers(2);
    shop.broker.subscribe("done", note()).workers(2);
    shop.start();
    shop.publish_numbers(600);
    seen.wait_for(600);
    copies.wait_for(600);
    must(shop.app.stop());
    EXPECT_EQ(sorted(seen.lines()), sorted(numbers(600)));
    EXPECT_EQ(sorted(copies.lines()), sorted(numbers(600)));
}

TEST_F(PubSubInMemory, RetriesEndInAnAckOrADeadLetter) {
    const auto handler = [&](const Record& record, Context& context) {
        if (number_of(context) % 20 == 0) return dead_letter("no");
        if (number_of(context) % 10 == 0) return retry_after(1ms);
        const Outcome outcome = ack_after_retries(context);
        if (outcome == ack()) seen.add(record.payload);
        return outcome;
    };
    PubSubApp shop{make_app()};
    shop.broker.subscribe("work", handler).workers(4).max_attempts(5).dead_letter("dead");
    shop.start();
    shop.publish_numbers(400);
    eventually([&] { return shop.stats().acked + shop.stats().dead_lettered == 400; });
    must(shop.app.stop());

    Lines acked;
    Lines given_up;
    for (const std::string& payload : numbers(400)) {
        (payload.ends_with('0') ? given_up : acked).push_back(payload);
    }
    EXPECT_EQ(sorted(seen.lines()), sorted(acked));
    EXPECT_EQ(sorted(shop.published("dead")), sorted(given_up));
}

TEST_F(PubSubInMemory, EachOrderingKeyKeepsItsOrderThroughRetriesInHandlersAndOnTokens) {
    // These have no lock, so the thread sanitizer reports a race if two deliveries with the same
    // ordering key overlap.
    using Acked = std::array<std::vector<std::size_t>, partitions>;
    Acked by_handlers;
    Acked by_tokens;
    const auto answer = [](Acked& acked, const Context& context) {
        const Outcome outcome = ack_after_retries(context);
        if (outcome == ack()) acked[number_of(context) % partitions].push_back(number_of(context));
        return outcome;
    };
    const auto handler = [&](const Record& /*record*/, Context& context) {
        return answer(by_handlers, context);
    };
    TokenThreads threads{
        [&](Token token) { must(token.settle(answer(by_tokens, token.context()))); }};
    PubSubApp shop{make_app()};
    for (Subscription* subscription : {&shop.broker.subscribe("work", handler).name("handlers"),
                                       &shop.broker.subscribe("work", threads.handler())}) {
        subscription->workers(3, Ordering::per_partition).max_attempts(5).dead_letter("dead");
    }
    shop.start();
    shop.publish_numbers(300);
    eventually([&] { return shop.stats().acked + shop.app.stats().at(1).acked == 600; });
    must(shop.app.stop());

    Acked expected;
    for (std::size_t number = 1; number <= 300; ++number) {
        expected[number % partitions].push_back(number);
    }
    EXPECT_EQ(by_handlers, expected);
    EXPECT_EQ(by_tokens, expected);
}

TEST_F(PubSubInMemory, TokensPublishAndSettleOnOtherThreads) {
    TokenThreads threads{[](Token token) {
        Context& context = token.context();
        must(context.publish("done", context.record().payload));
        // Destroying a token that is not settled is a retry.
        if (context.attempt() == 1 && number_of(context) % 3 == 0) return;
        must(token.settle(ack_after_retries(context)));
    }};
    PubSubApp shop{make_app()};
    shop.broker.subscribe("work", threads.handler()).workers(3).max_attempts(5).dead_letter("dead");
    shop.start();
    shop.publish_numbers(400);
    eventually([&] { return shop.stats().acked == 400; });
    must(shop.app.stop());
    EXPECT_EQ(sorted(shop.published("done")), sorted(numbers(400)));
    EXPECT_THAT(shop.published("dead"), IsEmpty());
}

TEST_F(PubSubInMemory, AStopWhileBusyWaitsForEveryHandler) {
    const auto handler = [&](const Record& record, Context& context) {
        const Outcome outcome = ack_after_retries(context);
        if (outcome == ack()) seen.add(record.payload);
        return outcome;
    };
    PubSubApp shop{make_app()};
    shop.broker.subscribe("work", handler).workers(4).max_attempts(5).dead_letter("dead");
    stop_while_busy(shop);
    must(shop.app.stop());
    EXPECT_THAT(seen.lines(), SizeIs(shop.stats().acked));
}

TEST_F(PubSubInMemory, AStopWhileBusyThatDoesNotWaitRefusesLateTokens) {
    TokenThreads threads{[&](Token token) {
        const std::string payload{token.context().record().payload};
        std::this_thread::sleep_for(1ms);
        if (const Result<void> settled = token.settle(ack())) {
            seen.add(payload);
        } else {
            EXPECT_EQ(settled.error().code, ErrorCode::closed);
        }
    }};
    PubSubApp shop{make_app(0ms)};
    shop.broker.subscribe("work", threads.handler()).workers(3);
    stop_while_busy(shop);
}

TEST_F(PubSubInMemory, StartsSubscriptionsLaterAndRefusesWhatItCannotHonour) {
    PubSubApp shop{make_app()};
    shop.start();
    EXPECT_THAT(error_of(shop.broker.subscribe("work.*", note()).start()).message,
                HasSubstr("only a file has patterns"));
    EXPECT_THAT(error_of(shop.broker.subscribe("work", note()).retry_in_order().start()).message,
                HasSubstr("remove retry_in_order"));
    const auto handler = [&](const Record& record, Context& context) {
        if (seen.lines().empty()) {
            seen.add("hung");
            eventually([&] { return context.stop_token().stop_requested(); });
        }
        return note()(record);
    };
    Subscription& later = shop.broker.subscribe("work", handler).timeout(100ms);
    must(later.start());
    shop.publish_numbers(1);
    eventually([&] { return shop.stats().acked == 1; });
    EXPECT_GE(shop.stats().timeouts, 1);
    must(later.stop());
    EXPECT_EQ(shop.stats().state, SubscriptionState::ended);
}

}  // namespace
}  // namespace streamfile::testing::runtime
