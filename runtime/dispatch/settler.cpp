#include "runtime/dispatch/settler.hpp"

#include "format/bytes/checksum.hpp"
#include "format/errors/try.hpp"
#include "format/text/name.hpp"
#include "runtime/delivery/owned_record.hpp"

namespace streamfile::detail {
namespace {

using Action = Settlement::Action;
using Kind = Outcome::Kind;

/// The most bytes of records that one settlement may append. It is less than the limit of a commit,
/// to leave room for the subscription's position and its waiting retries.
constexpr std::size_t max_settlement_bytes = limits::commit_bytes - (std::size_t{2} << 20);
/// The most bytes that the runtime's headers and `Lineage` may add to a record, when it becomes a
/// retry copy or a dead letter.
constexpr std::size_t copy_overhead_bytes = 4096;

bool is_done(const Delivery& delivery) {
    return delivery.outcome.kind() == Kind::ack || delivery.outcome.kind() == Kind::drop;
}

Result<void> send(const Effects& effects, std::size_t settlement_bytes, Source& source) {
    if (effects.error) return tl::unexpected(*effects.error);
    const CommitView own = SF_TRY(effects.records.view());
    if (!effects.records.empty() && settlement_bytes > max_settlement_bytes) {
        return fail(ErrorCode::limit_exceeded, "one settlement holds {} bytes, and the limit is {}",
                    settlement_bytes, max_settlement_bytes);
    }
    if (!effects.records.empty()) SF_TRY(source.check_effects(own));
    for (const auto& [holder, records] : effects.elsewhere) {
        SF_TRY(SF_TRY(holder->get())->publish(records));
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

Settler::Settler(RetryPolicy policy, std::shared_ptr<Source> source, std::shared_ptr<Status> status,
                 const AppEnvironment& environment, std::uint64_t seed)
    : policy_(std::move(policy)),
      source_(std::move(source)),
      status_(std::move(status)),
      observer_(environment.observer),
      random_counter_(seed) {}

bool Settler::settle(Deliveries deliveries) {
    if (std::ranges::any_of(deliveries, [](const Delivery* one) { return bool{one->effects}; })) {
        send_effects(deliveries);
    }
    for (Delivery* delivery : deliveries) {
        if (delivery->outcome.kind() == Kind::deferred) [[unlikely]] {
            delivery->outcome = {Kind::exception, "deferred() is only for after Context::defer"};
        }
        delivery->settlement = decide(delivery->outcome, delivery->attempt, policy_,
                                      is_done(*delivery) ? 0 : chance());
    }
    if (!source_->settle(deliveries)) return false;
    for (const Delivery* delivery : deliveries) {
        if (delivery->settlement.action == Action::ack) [[likely]] {
            status_->counters().acked.fetch_add(1, std::memory_order_relaxed);
        } else {
            report(*delivery);
        }
        if (observer_) observer_(*status_, *delivery);
    }
    return true;
}

void Settler::send_effects(Deliveries deliveries) const {
    std::size_t bytes = 0;
    for (const Delivery* delivery : deliveries) {
        if (!is_done(*delivery)) {
            bytes += size_bytes(delivery->record) + copy_overhead_bytes;
        } else if (delivery->effects) {
            bytes += delivery->effects->records.size_bytes();
        }
    }
    for (Delivery* delivery : deliveries) {
        if (!delivery->effects || !is_done(*delivery)) continue;
        const Result<void> sent = send(*delivery->effects, bytes, *source_);
        if (sent) continue;
        // During shutdown, the broker that the records were sent to may already have closed. That
        // is not the message's fault, so the message is abandoned, which costs no attempt.
        const bool is_late =
            sent.error().code == ErrorCode::closed && status_->control().stopping();
        delivery->outcome =
            is_late ? Outcome{Kind::abandoned}
                    : Outcome{Kind::exception, "cannot publish: " + sent.error().message};
    }
}

double Settler::chance() {
    return static_cast<double>(checksum({}, random_counter_++) >> 11) * 0x1p-53;
}

void Settler::report(const Delivery& delivery) {
    Status::Counters& counters = status_->counters();
    const Action action = delivery.settlement.action;
    const Kind kind = delivery.outcome.kind();
    if (action == Action::drop) ++counters.dropped;
    if (action == Action::retry) ++counters.retried;
    if (action == Action::dead_letter) ++counters.dead_lettered;
    if (action == Action::discard) ++counters.discarded;
    if (kind == Kind::exception) ++counters.exceptions;
    if (kind == Kind::undecodable) ++counters.undecodable;

    if (delivery.refusal) {
        ++counters.refused;
        status_->log(
            LogLevel::warning,
            fmt::format("the answer to record {} of {} was not taken: {}", delivery.record.sequence,
                        delivery.record.key, delivery.refusal->message));
    }

    if (kind != Kind::exception && kind != Kind::undecodable && kind != Kind::dead_letter &&
        action != Action::dead_letter && action != Action::discard) {
        return;
    }
    const std::string message = fmt::format(
        "record {} of {} {}, after attempt {}: {}", delivery.record.sequence, delivery.record.key,
        describe_action(delivery, policy_), delivery.attempt, detail::quoted(reason_of(delivery)));
    if (action == Action::stop) {
        status_->fail({ErrorCode::invalid_argument, message});
    } else {
        status_->log(LogLevel::warning, message);
    }
}

}  // namespace streamfile::detail
