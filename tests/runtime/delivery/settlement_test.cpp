#include "runtime/delivery/settlement.hpp"

#include "tests/support/runtime_fixture.hpp"

namespace streamfile::testing::runtime {
namespace {

using detail::RetryPolicy;
using detail::Settlement;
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
        {Outcome{Kind::retry}, 6, bare, {.action = retry, .delay = 100ms}},
        {Outcome{Kind::retry}, 4'000'000'000, bare, {.action = retry, .delay = 1min}},
        {Outcome{Kind::retry}, 99, patient, {retry}},
        {Outcome{Kind::retry}, 1, paced, {.action = retry, .delay = 1s}},
        {Outcome{Kind::retry}, 3, paced, {.action = retry, .delay = 4s}},
        {Outcome{Kind::retry}, 4, paced, {.action = retry, .delay = 5s}},
        {Outcome{Kind::retry}, 2, with_key, {retry}},
        {Outcome{Kind::retry}, 3, with_key, {dead_letter}},
        {Outcome{Kind::retry}, 3, capped, {discard}},
        {retry_after(7ms), 3, paced, {.action = retry, .delay = 7ms}},
        {retry_after(7ms), 50, bare, {.action = retry, .delay = 7ms}},
        {retry_after(0s), 7, bare, {.action = retry, .delay = 200ms}},
        {retry_after(-1s), 1, bare, {retry}},
        {retry_after(std::chrono::hours::max()),
         1,
         bare,
         {.action = retry, .delay = std::chrono::years{100}}},
        {retry_after(2s), 3, with_key, {dead_letter}},
        {retry_after(2s), 4, with_key, {dead_letter}},
        {Outcome{Kind::dead_letter}, 1, with_key, {dead_letter}},
        {Outcome{Kind::dead_letter}, 1, bare, {discard}},
        {Outcome{Kind::exception}, 2, bare, {.action = retry, .delay = 200ms}},
        {Outcome{Kind::exception}, 2, paced, {.action = retry, .delay = 2s}},
        {Outcome{Kind::exception}, 3, with_key, {dead_letter}},
        {Outcome{Kind::exception}, 1, strict, {dead_letter}},
        {Outcome{Kind::exception}, 1, lax, {drop}},
        {Outcome{Kind::undecodable}, 1, with_key, {dead_letter}},
        {Outcome{Kind::undecodable}, 1, bare, {discard}},
        {Outcome{Kind::undecodable}, 1, strict, {stop}},
        {Outcome{Kind::undecodable}, 1, lax, {.action = retry, .delay = 100ms}},
        {Outcome{Kind::crashed}, 3, with_key, {dead_letter}},
        {Outcome{Kind::crashed}, 3, capped, {discard}},
        {Outcome{Kind::abandoned}, 3, with_key, {abandon}},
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

}  // namespace
}  // namespace streamfile::testing::runtime
