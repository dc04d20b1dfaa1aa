#include "runtime/dispatch/settler.hpp"

#include "format/bytes/checksum.hpp"
#include "format/errors/try.hpp"
#include "format/text/name.hpp"
#include "runtime/broker/publish_span.hpp"
#include "runtime/delivery/owned_record.hpp"
#include "runtime/dispatch/delivery_spans.hpp"

namespace streamfile::detail {
namespace {

using Action = Settlement::Action;
using Kind = Outcome::Kind;

/// The most bytes of records that one settlement may append. It is less than the limit of a commit,
/// to leave room for the subscription's position and its waiting retries.
constexpr std::size_t max_settlement_bytes = limits::commit_bytes - (std::size_t{2} << 20);
/// The most bytes that the runtime's headers and `Lineage` may add to a record, when it becomes a
/// retry copy or a dead letter.
constexpr std::size_t copy_overhead_bytes = 6144;

bool is_done(const Delivery& delivery) {
    return delivery.outcome.kind() == Kind::ack || delivery.outcome.kind() == Kind::drop;
}

bool is_given_up(const Delivery& delivery) {
    const Settlement& settlement = delivery.settlement;
    return settlement.settles() && settlement.action != Action::retry && !is_done(delivery);
}

/// Whether the message's settlement depends on the file's values, or on where a key ends.
bool is_conditional(const Delivery* delivery) {
    const Effects* effects = delivery->effects.get();
    return effects != nullptr && delivery->settlement.action != Action::abandon &&
           (!effects->value_steps.empty() || (effects->expects_last && is_done(*delivery)));
}

bool changes_file(const Delivery* delivery) {
    return delivery->published() != nullptr ||
           (delivery->effects && is_done(*delivery) &&
            std::ranges::count(delivery->effects->value_steps, ValueStep::Kind::change,
                               &ValueStep::kind) > 0);
}

/// The most bytes of records that settling the deliveries may append.
std::size_t settlement_bytes(Deliveries deliveries) {
    std::size_t bytes = 0;
    for (const Delivery* delivery : deliveries) {
        if (!is_done(*delivery)) {
            bytes += size_bytes(delivery->record) + copy_overhead_bytes;
        } else if (delivery->effects) {
            bytes += delivery->effects->records.size_bytes();
        }
    }
    return bytes;
}

Result<void> send(Effects& effects, std::size_t settlement_bytes, Source& source) {
    const Result<CommitView> own = effects.records.view();
    if (!own) return tl::unexpected(own.error());
    if (!effects.records.empty() && settlement_bytes > max_settlement_bytes) {
        return fail(ErrorCode::limit_exceeded, "one settlement holds {} bytes, and the limit is {}",
                    settlement_bytes, max_settlement_bytes);
    }
    if (!effects.records.empty()) SF_TRY(source.check_effects(*own));
    if (effects.elsewhere.empty()) return {};
    for (const Effects::Elsewhere& part : std::exchange(effects.elsewhere, {})) {
        const Result<Committed> sent = part.holder->get().and_then(
            [&](const auto& connection) { return connection->publish(part.records); });
        for (const std::shared_ptr<Span>& span : part.spans) end_publish(*span, sent);
        SF_TRY(sent);
    }
    return {};
}

std::string describe_action(const Delivery& delivery, const RetryPolicy& policy) {
    switch (delivery.settlement.action) {
        case Action::dead_letter:
            return fmt::format("goes to {}",
                               policy.dead_letter_key.value_or("its dead-letter topic"));
        case Action::discard:
            return "is given up, with no dead-letter key to go to";
        case Action::retry:
            return "will be retried";
        case Action::drop:
            return "is dropped";
        default:
            return "is left unsettled";
    }
}

}  // namespace

Settler::Settler(const Settings& settings, std::shared_ptr<Source> source,
                 std::shared_ptr<Status> status, const Lanes& lanes,
                 const AppEnvironment& environment, std::uint64_t seed)
    : policy_(settings.policy),
      retries_in_order_(settings.retries_in_order),
      stores_order_(settings.retries_in_order && !settings.replay),
      lanes_(lanes),
      clock_(environment.engine.clock),
      source_(std::move(source)),
      status_(std::move(status)),
      observer_(environment.observer),
      random_counter_(seed) {}

SettleResult Settler::settle(Deliveries deliveries, const ValueLock* lock) {
    const bool has_effects =
        std::ranges::any_of(deliveries, [](const Delivery* one) { return bool{one->effects}; });
    decide_all(deliveries, has_effects);
    if (has_effects && std::ranges::any_of(deliveries, is_conditional)) {
        return settle_conditionally(deliveries, lock);
    }
    if (!source_->settle(deliveries)) return SettleResult::refused;
    note_settled(deliveries);
    return SettleResult::settled;
}

void Settler::decide_all(Deliveries deliveries, bool has_effects) {
    const std::size_t bytes = has_effects ? settlement_bytes(deliveries) : 0;
    std::vector<const Lane*> waiting;
    for (Delivery* delivery : deliveries) {
        const Lane* const lane =
            retries_in_order_ && delivery->hold ? delivery->hold->lane : nullptr;
        if (lane != nullptr &&
            (std::ranges::count(waiting, lane) > 0 || lanes_.is_behind_retry(*delivery))) {
            // At a stop, the message is simply left unsettled.
            delivery->settlement = {
                .action = Action::abandon,
                .stays_in_lane = !status_->is_halted() && !delivery->is_withdrawn};
            delivery->outcome = Outcome{Kind::abandoned};
            continue;
        }
        if (delivery->effects && is_done(*delivery)) send_effects(*delivery, bytes);
        if (delivery->outcome.kind() == Kind::deferred) [[unlikely]] {
            delivery->outcome = {Kind::exception, "deferred() is only for after Context::defer"};
        }
        Settlement& settlement = delivery->settlement;
        settlement = decide(delivery->outcome, delivery->attempt, policy_,
                            is_done(*delivery) ? 0 : chance());
        if (lane == nullptr) continue;
        if (settlement.action == Action::retry) {
            settlement.stays_in_lane = true;
            delivery->due = after(clock_->now(), settlement.delay);
        }
        if (settlement.stays_in_lane || !settlement.settles()) waiting.push_back(lane);
    }
}

SettleResult Settler::settle_conditionally(Deliveries deliveries, const ValueLock* lock) {
    // Only acks and drops need to be in the commit, and only if one of them changes the file. Under
    // `retry_in_order`, so do the messages that are given up, which a crash would otherwise bring
    // back behind later ones. The others are settled in the ordinary way, once the commit has shown
    // that their reads hold.
    const bool has_changes = std::ranges::any_of(deliveries, changes_file);
    std::vector<Delivery*> in_commit;
    std::vector<Delivery*> others;
    std::vector<SettledSteps> steps;
    for (Delivery* delivery : deliveries) {
        const bool ends = is_done(*delivery) || (stores_order_ && is_given_up(*delivery));
        (has_changes && ends ? in_commit : others).push_back(delivery);
        if (is_conditional(delivery))
            steps.push_back({delivery->effects->value_steps, is_done(*delivery),
                             delivery->settlement.action == Action::retry});
    }
    Commit commit{Purpose::settlement};
    if (!add_steps(steps, commit)) return SettleResult::call_for_each;
    if (lock != nullptr && has_changes) lock->admit(commit);

    const Result<bool> committed = source_->commit_with(in_commit, commit);
    if (!committed && (status_->is_over() || committed.error().code == ErrorCode::closed)) {
        return SettleResult::refused;
    }
    if (!committed && !is_fault_of_message(committed.error())) return SettleResult::settle_later;
    if (!committed) {
        if (deliveries.size() > 1) return SettleResult::call_for_each;
        Delivery& delivery = *deliveries.front();
        delivery.outcome = {Kind::exception, "cannot commit: " + committed.error().message};
        delivery.effects->value_steps.clear();
        return settle(deliveries, lock);
    }
    if (!*committed) return SettleResult::call_again;
    note_settled(in_commit);
    if (!others.empty() && !source_->settle(others)) return SettleResult::refused;
    note_settled(others);
    return SettleResult::settled;
}

void Settler::note_settled(Deliveries deliveries) {
    for (const Delivery* delivery : deliveries) {
        if (delivery->settlement.action == Action::ack) [[likely]] {
            status_->counters().acked.fetch_add(1, std::memory_order_relaxed);
        } else {
            report(*delivery);
        }
        if (delivery->span) [[unlikely]]
            end_spans(*delivery);
        if (observer_) observer_(*status_, *delivery);
    }
}

void Settler::send_effects(Delivery& delivery, std::size_t settlement_bytes) const {
    if (const std::optional<std::string>& failure = delivery.effects->failure) {
        delivery.outcome = {Kind::exception, *failure};
        return;
    }
    const Result<void> sent = send(*delivery.effects, settlement_bytes, *source_);
    if (sent) return;
    // During shutdown, the broker that the records were sent to may already have closed. That is
    // not the message's fault, so the message is abandoned, which costs no attempt.
    const bool is_late = sent.error().code == ErrorCode::closed && status_->control().stopping();
    delivery.outcome = is_late
                           ? Outcome{Kind::abandoned}
                           : Outcome{Kind::exception, "cannot publish: " + sent.error().message};
}

double Settler::chance() {
    return static_cast<double>(checksum({}, random_counter_++) >> 11) * 0x1p-53;
}

void Settler::report(const Delivery& delivery) {
    Status::Counters& counters = status_->counters();
    const Action action = delivery.settlement.action;
    const Kind kind = delivery.outcome.kind();
    if (action == Action::drop) ++counters.dropped;
    if (action == Action::retry) {
        ++(delivery.settlement.is_postponed ? counters.postponed : counters.retried);
    }
    if (action == Action::dead_letter) ++counters.dead_lettered;
    if (action == Action::discard) ++counters.discarded;
    if (kind == Kind::exception) ++counters.exceptions;
    if (kind == Kind::undecodable) ++counters.undecodable;
    if (kind == Kind::timed_out) ++counters.timeouts;

    if (delivery.refusal) {
        ++counters.refused;
        status_->log(
            LogLevel::warning,
            fmt::format("the answer to record {} of {} was not taken: {}", delivery.record.sequence,
                        delivery.record.key, delivery.refusal->message));
    }

    const Record& record = delivery.record;
    const bool is_fault = kind == Kind::exception || kind == Kind::undecodable;
    if (!is_fault && kind != Kind::dead_letter && !delivery.outcome.reason().empty()) {
        status_->log(LogLevel::warning,
                     fmt::format("record {} of {}, attempt {}: {}", record.sequence, record.key,
                                 delivery.attempt, printable(error_of(delivery))));
    }
    if (!is_fault && kind != Kind::dead_letter && action != Action::dead_letter &&
        action != Action::discard) {
        return;
    }
    const std::string message = fmt::format(
        "record {} of {} {}, after attempt {}: {}", record.sequence, record.key,
        describe_action(delivery, policy_), delivery.attempt, detail::quoted(reason_of(delivery)));
    if (action == Action::stop) {
        status_->fail({ErrorCode::invalid_argument, message});
    } else {
        status_->log(LogLevel::warning, message);
    }
}

}  // namespace streamfile::detail
