// The parts of the runtime that are pure logic, each against a table or a model.

#include "runtime/delivery/settlement.hpp"
#include "runtime/persistence/entries.hpp"
#include "runtime/persistence/lineage.hpp"
#include "runtime/timers/timer_wheel.hpp"
#include "tests/support/runtime_fixture.hpp"

#include <map>
#include <set>

namespace streamfile::testing::runtime {
namespace {

using detail::Instant;
using detail::RangeSet;
using detail::RetryPolicy;
using detail::Settlement;
using detail::TimerWheel;
using Kind = Outcome::Kind;

TEST(Settling, FollowsTheTableOfOutcomes) {
    using enum Settlement::Action;
    const RetryPolicy bare;
    const RetryPolicy capped{.max_attempts = 3};
    const RetryPolicy with_key{.max_attempts = 3, .dead_letter_key = "dead"};
    const RetryPolicy paced{.backoff = Backoff{1s, 5s, 2, 0}};
    const RetryPolicy patient{.max_attempts = 100};
    const RetryPolicy strict{3, "dead", {}, OnFailure::dead_letter, OnFailure::stop};
    const RetryPolicy lax{3, "dead", {}, OnFailure::drop, OnFailure::retry};
    struct Row {
        Outcome outcome;
        std::uint32_t attempt;
        const RetryPolicy& policy;
        Settlement expected;
    };
    const std::vector<Row> rows{
        {Outcome{Kind::ack}, 3, with_key, {ack, true}},
        {Outcome{Kind::drop}, 3, with_key, {drop, true}},
        {Outcome{Kind::retry}, 1, bare, {retry}},
        {Outcome{Kind::retry}, 5, bare, {retry}},
        {Outcome{Kind::retry}, 6, bare, {retry, false, 100ms}},
        {Outcome{Kind::retry}, 4'000'000'000, bare, {retry, false, 1min}},
        {Outcome{Kind::retry}, 99, patient, {retry}},
        {Outcome{Kind::retry}, 1, paced, {retry, false, 1s}},
        {Outcome{Kind::retry}, 3, paced, {retry, false, 4s}},
        {Outcome{Kind::retry}, 4, paced, {retry, false, 5s}},
        {Outcome{Kind::retry}, 2, with_key, {retry}},
        {Outcome{Kind::retry}, 3, with_key, {dead_letter}},
        {Outcome{Kind::retry}, 3, capped, {discard}},
        {retry_after(7ms), 3, paced, {retry, false, 7ms}},
        {retry_after(7ms), 50, bare, {retry, false, 7ms}},
        {retry_after(0s), 7, bare, {retry, false, 200ms}},
        {retry_after(-1s), 1, bare, {retry}},
        {retry_after(std::chrono::hours::max()), 1, bare, {retry, false, std::chrono::years{100}}},
        {retry_after(2s), 3, with_key, {dead_letter}},
        {retry_after(2s), 4, with_key, {dead_letter}},
        {Outcome{Kind::dead_letter}, 1, with_key, {dead_letter}},
        {Outcome{Kind::dead_letter}, 1, bare, {discard}},
        {Outcome{Kind::exception}, 2, bare, {retry, false, 200ms}},
        {Outcome{Kind::exception}, 2, paced, {retry, false, 2s}},
        {Outcome{Kind::exception}, 3, with_key, {dead_letter}},
        {Outcome{Kind::exception}, 1, strict, {dead_letter}},
        {Outcome{Kind::exception}, 1, lax, {drop}},
        {Outcome{Kind::undecodable}, 1, with_key, {dead_letter}},
        {Outcome{Kind::undecodable}, 1, bare, {discard}},
        {Outcome{Kind::undecodable}, 1, strict, {stop}},
        {Outcome{Kind::undecodable}, 1, lax, {retry, false, 100ms}},
        {Outcome{Kind::crashed}, 3, with_key, {dead_letter}},
        {Outcome{Kind::crashed}, 3, capped, {discard}},
        {Outcome{Kind::abandoned}, 3, with_key, {release}},
    };
    for (const Row& row : rows) {
        EXPECT_EQ(detail::decide(row.outcome, row.attempt, row.policy, 0), row.expected)
            << "row " << &row - rows.data();
    }
}

TEST(Settling, JitterOnlyShortensTheWait) {
    const RetryPolicy policy{.backoff = Backoff{1s, 4s, 2, 0.5}};
    EXPECT_EQ(detail::decide(Outcome{Kind::retry}, 1, policy, 0.5).delay, 750ms);
    EXPECT_EQ(detail::decide(Outcome{Kind::retry}, 9, policy, 0.5).delay, 3s);
    EXPECT_EQ(detail::decide(retry_after(1s), 1, policy, 0.5).delay, 1s);
}

/// From 0 to a year, and as likely to be of one order of magnitude as of another.
std::chrono::nanoseconds any_delay(std::mt19937_64& random) {
    constexpr auto year = static_cast<std::uint64_t>(std::chrono::nanoseconds{366 * 24h}.count());
    return std::chrono::nanoseconds{(random() % year) >> (random() % 56)};
}

TEST(TimerWheel, AgreesWithASortedModel) {
    std::mt19937_64 random = seeded_random();
    for (int round = 0; round < 200; ++round) {
        const Instant origin{any_delay(random)};
        Instant now = origin;
        TimerWheel wheel{origin};
        std::multimap<Instant, TimerWheel::Timer> model;
        const bool cancels = round % 2 == 1;
        for (std::uint64_t step = 0; step < 500; ++step) {
            if (const std::uint64_t choice = random() % 10; choice < 7) {
                // Some share a tick with a timer that was scheduled on a higher level.
                const Instant deadline =
                    choice == 0 && !model.empty() ? model.begin()->first : now + any_delay(random);
                const auto tick = std::chrono::ceil<std::chrono::milliseconds>(deadline - origin);
                model.emplace(origin + tick, wheel.schedule(deadline, step));
            } else if (choice == 7 && cancels && !model.empty()) {
                const auto chosen = std::next(model.begin(), random() % model.size());
                wheel.cancel(chosen->second);
                model.erase(chosen);
            } else {
                now += any_delay(random);
                for (; !model.empty() && model.begin()->first <= now; model.erase(model.begin())) {
                    ASSERT_EQ(wheel.pop(now), model.begin()->second.value);
                }
                ASSERT_EQ(wheel.pop(now), std::nullopt);
            }
            const Instant next = model.empty() ? Instant::max() : model.begin()->first;
            ASSERT_TRUE(cancels ? wheel.next_deadline() <= next : wheel.next_deadline() == next);
            ASSERT_EQ(wheel.size(), model.size());
        }
    }
}

TEST(TimerWheel, TakesDeadlinesInThePastAndAtTheEndOfTime) {
    const Instant origin{1h};
    TimerWheel wheel{origin};
    wheel.schedule(Instant::max(), 1);
    EXPECT_EQ(wheel.next_deadline(), Instant::max());
    wheel.cancel(wheel.schedule(Instant{}, 2));
    wheel.schedule(Instant{}, 3);
    wheel.schedule(Instant{}, 2);
    EXPECT_EQ(wheel.pop(origin), 3);
    EXPECT_EQ(wheel.pop(origin), 2);
    EXPECT_EQ(wheel.pop(origin + std::chrono::years{200}), std::nullopt);
}

TEST(RangeSet, AgreesWithASetOfNumbers) {
    std::mt19937_64 random = seeded_random();
    for (int round = 0; round < 100; ++round) {
        RangeSet ranges;
        std::set<Sequence> model;
        for (int step = 0; step < 30; ++step) {
            const Sequence first = 1 + random() % 50;
            const Sequence end = first + random() % 4;
            end == first + 1 ? ranges.add(first) : ranges.add(first, end);
            for (Sequence added = first; added < end; ++added) model.insert(added);
            if (random() % 10 == 0) {
                const Sequence cut = 1 + random() % 50;
                ranges.remove_from(cut);
                model.erase(model.lower_bound(cut), model.end());
            }

            Sequence missing = 60;
            std::uint64_t count = 0;
            for (Sequence sequence = 59; sequence > 0; --sequence) {
                if (!model.contains(sequence)) missing = sequence, ++count;
                ASSERT_EQ(ranges.next_missing(sequence), missing);
                ASSERT_EQ(ranges.count_missing(sequence, 60), count);
            }
            ASSERT_EQ(ranges.floor(), missing);
            detail::Buffer bytes;
            ranges.encode(bytes);
            detail::Parser parser{bytes.view()};
            ASSERT_EQ(RangeSet::decode(parser), ranges);
        }
    }
}

// The bytes in these three are the examples in docs/format.md.

TEST(StoredState, ASubscriptionHasTheDocumentedBytesAndNoPrefixOfThemDecodes) {
    detail::SubscriptionEntry entry{
        detail::SubscriptionId{0x11}, "in", 2, 0, 20, RangeSet{5}, {}, {{5, 1}}};
    entry.settled.add(7, 10);
    const std::string_view bytes{"\1\x11\0\0\0\0\0\0\0\2in\2\0\x14\5\1\2\3\1\0\1\5\1", 24};
    EXPECT_EQ(encode(entry), bytes);
    EXPECT_EQ(detail::decode_subscription(bytes), entry);
    for (std::size_t size = 0; size < bytes.size(); ++size) {
        EXPECT_FALSE(detail::decode_subscription(bytes.substr(0, size)));
    }
}

TEST(StoredState, ARetryPageHasTheDocumentedBytes) {
    const std::chrono::sys_time<std::chrono::milliseconds> epoch;
    const std::vector<detail::WaitingRetry> page{{9, epoch + 1000ms, 1}, {7, epoch + 1005ms, 2}};
    const std::string bytes = "\x12\xD0\x0F\1\3\x0A\2";
    EXPECT_EQ(detail::encode(page), bytes);
    EXPECT_EQ(detail::decode_retry_page(bytes), page);
    EXPECT_FALSE(detail::decode_retry_page(bytes.substr(0, 6)));
    EXPECT_FALSE(detail::decode_retry_page(std::string(3 * 33, '\2')));
}

TEST(StoredState, AnExtensionHasTheDocumentedBytes) {
    const detail::Lineage lineage{detail::Lineage::Kind::dead_letter,
                                  detail::SubscriptionId{0x11},
                                  "s",
                                  3,
                                  {"in", 4},
                                  {"in", 4}};
    Record record;
    record.extension = {"\3\x11\0\0\0\0\0\0\0\1s\3\2in\4\2in\4", 20};
    EXPECT_EQ(encode(lineage), record.extension);
    EXPECT_EQ(detail::lineage_of(record), lineage);
    record.extension.remove_suffix(1);
    EXPECT_FALSE(detail::lineage_of(record));
}

}  // namespace
}  // namespace streamfile::testing::runtime
