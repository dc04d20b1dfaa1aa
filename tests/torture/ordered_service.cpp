#include "tests/torture/ordered_service.hpp"

#include <fmt/format.h>
#include <set>

namespace streamfile::testing {
namespace {

constexpr std::uint32_t attempts_in_order = 3;
constexpr std::chrono::milliseconds answer_timeout{50};
constexpr std::chrono::milliseconds backoff_in_order{3};

}  // namespace

void OrderedService::subscribe(FileBroker& file, std::function<bool()> is_alive) {
    is_alive_ = std::move(is_alive);
    start_ = ++model_.ordered_starts;
    const std::string pattern = std::string{Model::lane} + "*";
    const auto one = [this](const Record&, Context& context) { return handle(context); };
    const auto many = [this](std::span<const Record>, std::span<Context> contexts) {
        return handle_batch(contexts);
    };
    Subscription& subscription = dice_.one_in(3) ? file.subscribe_batch(pattern, many).batch(3)
                                                 : file.subscribe(pattern, one);
    subscription.workers(dice_.pick<std::size_t>({1, 3}), model_.ordering)
        .retry_in_order()
        .timeout(answer_timeout)
        .max_in_flight(dice_.pick<std::size_t>({3, 6, 1000}))
        .max_attempts(attempts_in_order)
        .dead_letter(Model::lane_dead)
        .backoff({.initial = backoff_in_order, .factor = 1, .jitter = 0});
}

void OrderedService::check_delivery(const Context& context) {
    const Record& record = context.record();
    model_.observe(record, Durability::durable);
    ++model_.ordered_deliveries;
    Last& last = lanes_[model_.lane_of(record.key, record.payload)];
    const auto violate = [&](std::string_view how) {
        model_.violate(fmt::format("{} {} comes as attempt {} {}", record.key, record.sequence,
                                   context.attempt(), how));
    };
    // Simulated processes have no subscription locks. So a later one takes the subscription over
    // and moves on, while this one delivers until its next commit is refused.
    if (start_ != model_.ordered_starts) last = {};
    if (context.attempt() > attempts_in_order) violate("of too many");
    if (clock_.now() < last.not_before) violate("while its lane should wait");
    if (last.comes_again && last.payload != record.payload) violate("before an earlier one");
    if (last.comes_again && context.attempt() != last.attempt + 1) violate("after another number");
    // Unless it is answered in time, the attempt fails with the timeout.
    last = {std::string{record.payload}, context.attempt(), context.attempt() < attempts_in_order,
            false, clock_.now() + answer_timeout};
}

Outcome OrderedService::answer(Context& context) {
    using namespace std::chrono_literals;
    const Record& record = context.record();
    context.publish(Model::ordered, record.payload);
    // A value makes the settlement a commit of its own.
    const bool has_failed = dice_.one_in(4) && !context.get("never set");
    const Outcome outcome =
        has_failed ? retry()
                   : dice_.pick({ack(), ack(), ack(), drop(), retry(), retry_after(0ms),
                                 retry_after(2s).because("down"), dead_letter("unwanted")});
    const bool retries =
        outcome.kind() == Outcome::Kind::retry || outcome.kind() == Outcome::Kind::retry_after;
    Last& last = lanes_[model_.lane_of(record.key, record.payload)];
    last.is_answered = true;
    last.comes_again &= retries;
    last.not_before = clock_.now();
    if (last.comes_again) {
        last.not_before +=
            outcome.kind() == Outcome::Kind::retry ? backoff_in_order : outcome.delay();
    }
    return outcome;
}

Outcome OrderedService::answer_in_vain(Context& context) {
    context.publish(Model::ordered, "in vain");
    return ack();
}

Outcome OrderedService::handle(Context& context) {
    if (!is_alive_()) return ack();
    check_delivery(context);
    if (behaves_ || !dice_.one_in(3)) return answer(context);
    if (dice_.one_in(6)) {
        clock_.sleep_until(clock_.now() + answer_timeout);
        return answer_in_vain(context);
    }
    tokens_.emplace_back(context.defer(), clock_.now());
    return deferred();
}

Outcomes OrderedService::handle_batch(std::span<Context> contexts) {
    if (!is_alive_()) return ack();
    std::vector<Outcome> outcomes;
    std::set<std::string> waiting;
    for (Context& context : contexts) {
        const std::string lane = model_.lane_of(context.record().key, context.record().payload);
        if (waiting.contains(lane)) {
            outcomes.push_back(answer_in_vain(context));
            continue;
        }
        check_delivery(context);
        outcomes.push_back(answer(context));
        if (lanes_[lane].comes_again) waiting.insert(lane);
    }
    return outcomes;
}

void OrderedService::settle_some_tokens() {
    while (!tokens_.empty() && !dice_.one_in(3)) {
        std::swap(tokens_[dice_.below(tokens_.size())], tokens_.back());
        auto [token, taken] = std::move(tokens_.back());
        tokens_.pop_back();
        // The token may be late before the app has had a step in which to notice.
        if (dice_.one_in(8)) clock_.sleep_until(std::max(clock_.now(), taken + answer_timeout));
        const bool is_late = clock_.now() >= taken + answer_timeout;
        const Result<void> settled =
            token.settle(is_late ? answer_in_vain(token.context()) : answer(token.context()));
        if (is_late && settled) model_.violate("a token is settled after its timeout");
    }
}

void OrderedService::note_stop(bool are_answers_stored) {
    tokens_.clear();
    std::erase_if(
        lanes_, [&](const auto& lane) { return !are_answers_stored || !lane.second.is_answered; });
}

}  // namespace streamfile::testing
