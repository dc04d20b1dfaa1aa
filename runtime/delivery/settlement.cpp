#include "runtime/delivery/settlement.hpp"

#include "format/errors/assert.hpp"

#include <algorithm>
#include <cmath>

namespace streamfile::detail {
namespace {

using std::chrono::nanoseconds;
using Action = Settlement::Action;

nanoseconds wait_after(std::uint32_t attempt, const Backoff& backoff, double chance) {
    constexpr nanoseconds longest = longest_duration;
    const double grown =
        static_cast<double>(backoff.initial.count()) * std::pow(backoff.factor, attempt - 1);
    const double capped =
        std::min(grown, static_cast<double>(std::min(backoff.ceiling, longest).count()));
    return nanoseconds{std::llround(capped * (1 - backoff.jitter * chance))};
}

Settlement give_up(const RetryPolicy& policy) {
    return {policy.dead_letter_key ? Action::dead_letter : Action::discard};
}

Settlement retry_or_give_up(nanoseconds delay, std::uint32_t attempt, const RetryPolicy& policy,
                            double chance) {
    if (policy.max_attempts && attempt >= *policy.max_attempts) return give_up(policy);
    if (!policy.max_attempts && attempt > max_immediate_retries &&
        delay < std::chrono::milliseconds{1}) {
        delay = wait_after(attempt - max_immediate_retries, Backoff{}, chance);
    }
    return {.action = Action::retry, .delay = std::max(delay, nanoseconds::zero())};
}

Settlement after_failure(OnFailure action, std::uint32_t attempt, const RetryPolicy& policy,
                         double chance) {
    switch (action) {
        case OnFailure::retry:
            return retry_or_give_up(wait_after(attempt, policy.backoff.value_or(Backoff{}), chance),
                                    attempt, policy, chance);
        case OnFailure::dead_letter:
            return give_up(policy);
        case OnFailure::drop:
            return {Action::drop};
        case OnFailure::stop:
            break;
    }
    return {Action::stop};
}

}  // namespace

Settlement decide(const Outcome& outcome, std::uint32_t attempt, const RetryPolicy& policy,
                  double chance) {
    using Kind = Outcome::Kind;
    SF_ASSERT(chance >= 0 && chance < 1);
    switch (outcome.kind()) {
        case Kind::ack:
            return {.action = Action::ack, .keeps_published = true};
        case Kind::drop:
            return {.action = Action::drop, .keeps_published = true};
        case Kind::retry:
            return retry_or_give_up(
                policy.backoff ? wait_after(attempt, *policy.backoff, chance) : nanoseconds::zero(),
                attempt, policy, chance);
        case Kind::retry_after:
            return retry_or_give_up(outcome.delay(), attempt, policy, chance);
        case Kind::postponed:
            return {.action = Action::retry,
                    .delay = std::max<nanoseconds>(outcome.delay(), std::chrono::milliseconds{1}),
                    .is_postponed = true};
        case Kind::dead_letter:
        case Kind::crashed:
            return give_up(policy);
        case Kind::undecodable:
            return after_failure(policy.on_undecodable, attempt, policy, chance);
        case Kind::deferred:
        case Kind::exception:
            return after_failure(policy.on_exception, attempt, policy, chance);
        case Kind::timed_out:
            return after_failure(OnFailure::retry, attempt, policy, chance);
        case Kind::abandoned:
            break;
    }
    return {Action::abandon};
}

}  // namespace streamfile::detail
