#include "runtime/pubsub/broker/subscriber.hpp"

#include "format/errors/try.hpp"

namespace streamfile::detail::pubsub {

Subscriber::Subscriber(std::shared_ptr<Service> service, std::string_view project,
                       Settings settings, std::chrono::nanoseconds max_lease,
                       std::shared_ptr<Status> status, const AppEnvironment& environment)
    : Task({}),
      service_(std::move(service)),
      origin_(fmt::format("projects/{}", project)),
      settings_(std::move(settings)),
      limits_{std::nullopt, max_lease},
      status_(std::move(status)),
      clock_(environment.engine.clock),
      held_(clock_->now()),
      pull_(service_->pull(status_->name(), *this)) {
    status_->also_notify(shared_wakeup());
    status_->run();
}

void Subscriber::arrived(std::span<const Received> messages) {
    bool was_empty = false;
    {
        const Lock lock{mutex_};
        was_empty = unanswered_.empty();
        const Instant expires = after(clock_->now(), limits_.max_lease);
        for (const Received& received : messages) {
            const std::uint64_t tag = ++last_arrived_;
            std::string partition = received.acked_in_order ? received.message.ordering_key : "";
            if (held_.is_paused(partition)) {
                held_.add_behind(tag, received.ack_id, partition);
                continue;
            }
            auto record = std::make_shared<const OwnedRecord>(record_of(settings_.key, received));
            unanswered_.emplace_hint(
                unanswered_.end(), tag,
                Unanswered{std::move(record), received.ack_id, received.delivery_count, expires,
                           std::move(partition)});
        }
    }
    status_->wakeup()->notify();
    if (was_empty) wakeup().notify();
}

bool Subscriber::next(Delivery& delivery) {
    const Lock lock{mutex_};
    UnansweredMessages::iterator first;
    do {
        if (!postponed_.empty() && postponed_.begin()->first <= clock_->now()) {
            first = unanswered_.find(postponed_.extract(postponed_.begin()).mapped());
            continue;
        }
        first = unanswered_.upper_bound(last_taken_);
        if (first == unanswered_.end()) return false;
        last_taken_ = first->first;
    } while (first == unanswered_.end() || !keep_if_leased(first));
    current_ = first->second.record;
    delivery.record = current_->view();
    delivery.attempt = std::max(first->second.delivery_count, 1U);
    delivery.tag = first->first;
    return true;
}

Instant Subscriber::deadline() const {
    const Lock lock{mutex_};
    return postponed_.empty() ? Instant::max() : postponed_.begin()->first;
}

bool Subscriber::postpone(const Delivery& delivery) {
    const auto message = unanswered_.find(delivery.tag);
    const Instant due = after(clock_->now(), delivery.settlement.delay);
    if (message == unanswered_.end() || !message->second.partition.empty() ||
        due >= message->second.expires) {
        return false;
    }
    postponed_.emplace(due, delivery.tag);
    status_->wakeup()->notify();
    return true;
}

bool Subscriber::may_deliver(const Delivery& delivery) {
    const Lock lock{mutex_};
    const auto message = unanswered_.find(delivery.tag);
    return message != unanswered_.end() && keep_if_leased(message);
}

bool Subscriber::keep_if_leased(UnansweredMessages::iterator message) {
    const bool has_expired = message->second.expires <= clock_->now();
    if (!has_expired && pull_->keep_if_leased(message->second.ack_id)) return true;
    if (!message->second.partition.empty()) {
        withdraw(std::next(message), {message->second.partition}, due_nacks_);
    }
    // A message whose lease is lost is already back with Pub/Sub, so forget it. A message that has
    // waited for all of `max_lease` (`has_expired`) stays in `unanswered_`, for the next `step` to
    // nack.
    if (!has_expired) {
        unanswered_.erase(message);
        ++lost_leases_;
    }
    wakeup().notify();
    return false;
}

bool Subscriber::settle(Deliveries deliveries) {
    const auto refuse = [](Delivery& delivery, Error reason) {
        delivery.refusal = std::move(reason);
        if (delivery.settlement.settles()) delivery.settlement = {Settlement::Action::abandon};
    };
    std::vector<Reply> replies;
    std::vector<Delivery*> answered;
    std::vector<Reply> nacks_behind;
    std::vector<std::pair<Response::Concern, const Delivery*>> concerns;

    {
        const Lock lock{mutex_};
        if (closed_) return false;
        for (Delivery* delivery : deliveries) {
            delivery->refusal.reset();
            if (delivery->settlement.is_postponed && postpone(*delivery)) continue;
            delivery->settlement.is_postponed = false;
            auto node = unanswered_.extract(delivery->tag);
            if (!node) {
                if (std::optional<Error> reason = refusal_of_late(*delivery)) {
                    refuse(*delivery, *std::move(reason));
                }
                continue;
            }
            Unanswered& message = node.mapped();
            const Response response =
                respond(delivery->settlement, message.delivery_count, limits_);
            delivery->settlement.action = response.action;
            if (response.concern != Response::Concern::none) {
                concerns.emplace_back(response.concern, delivery);
            }
            if (response.hold.count() > 0) {
                SF_ASSERT(response.answer == Answer::nack);
                held_.hold(delivery->tag, std::move(message.ack_id), message.partition,
                           after(clock_->now(), response.hold));
                wakeup().notify();
            } else {
                replies.push_back({std::move(message.ack_id), response.answer, true});
                answered.push_back(delivery);
            }
            if (!message.partition.empty() && response.comes_again()) {
                withdraw(unanswered_.upper_bound(delivery->tag), {message.partition}, nacks_behind);
            }
        }
    }

    for (const auto& [concern, delivery] : concerns) warn_of(concern, *delivery);
    std::ranges::move(nacks_behind, std::back_inserter(replies));
    const std::vector<Result<void>> results = pull_->answer(replies);
    SF_ASSERT(results.size() == replies.size());
    for (std::size_t index = 0; index < answered.size(); ++index) {
        if (!results[index]) refuse(*answered[index], results[index].error());
    }
    return true;
}

std::optional<Error> Subscriber::refusal_of_late(const Delivery& delivery) {
    const bool was_withdrawn = withdrawn_.erase(delivery.tag) > 0;
    const Settlement::Action action = delivery.settlement.action;
    if (action == Settlement::Action::abandon) return std::nullopt;
    if (!was_withdrawn) return Error{ErrorCode::timeout, "it came after max_lease had run out"};
    if (action == Settlement::Action::retry) return std::nullopt;
    return Error{ErrorCode::conflict,
                 "an earlier message of its partition is to come again, and Pub/Sub takes acks "
                 "only in order"};
}

void Subscriber::warn_of(Response::Concern concern, const Delivery& delivery) {
    using Seconds = std::chrono::duration<double>;
    const std::string record =
        fmt::format("record {} of {}", delivery.record.sequence, delivery.record.key);
    if (concern == Response::Concern::cannot_wait) {
        warn(fmt::format("{} comes back at once: its delay of {} s is over max_lease, {} s", record,
                         Seconds{delivery.settlement.delay}.count(),
                         Seconds{limits_.max_lease}.count()));
    } else {
        warn(
            fmt::format("{} is not being dead-lettered: if this goes on, give Pub/Sub's service "
                        "account the roles that docs/pubsub.md names",
                        record));
    }
}

Step Subscriber::step(Instant now, std::size_t /*limit*/) {
    const Lock stepping{step_mutex_};
    if (is_pull_closed_) return {};
    const bool is_halted = status_->is_halted();
    if (is_halted) {
        pull_->stop();
    } else if (!std::exchange(started_, true)) {
        if (const Result<void> started = pull_->start(); !started) failed(started.error());
    }

    std::vector<Reply> nacks;
    std::ptrdiff_t expired = 0;
    std::size_t lost_leases = 0;
    Instant next;
    {
        const Lock lock{mutex_};
        auto first_unexpired = unanswered_.begin();
        while (first_unexpired != unanswered_.end() && first_unexpired->second.expires <= now)
            ++first_unexpired;
        expired = std::distance(unanswered_.begin(), first_unexpired);
        give_back(unanswered_.begin(), first_unexpired, nacks);
        std::ranges::move(std::exchange(due_nacks_, {}), std::back_inserter(nacks));
        if (is_halted) give_back(unanswered_.upper_bound(last_taken_), unanswered_.end(), nacks);
        held_.take_due(now, nacks);
        next = held_.next_deadline();
        if (!unanswered_.empty()) next = std::min(next, unanswered_.begin()->second.expires);
        lost_leases = std::exchange(lost_leases_, 0);
    }

    if (lost_leases > 0) {
        warn(fmt::format(
            "{} message(s) lost their lease before a handler took them, and will come again",
            lost_leases));
    }
    if (expired > 0) {
        warn(fmt::format("{} message(s) had no answer within max_lease, and will come again",
                         expired));
    }
    pull_->answer(nacks);
    return {nacks.size(), next};
}

Result<void> Subscriber::close() {
    const Lock stepping{step_mutex_};
    if (std::exchange(is_pull_closed_, true)) return {};
    pull_->stop();
    std::vector<Reply> nacks;
    {
        const Lock lock{mutex_};
        closed_ = true;
        nacks = std::exchange(due_nacks_, {});
        give_back(unanswered_.begin(), unanswered_.end(), nacks);
    }
    pull_->answer(nacks);
    pull_->close();
    return {};
}

void Subscriber::give_back(UnansweredMessages::iterator begin, UnansweredMessages::iterator end,
                           std::vector<Reply>& nacks) {
    std::set<std::string> partitions;
    for (auto message = begin; message != end; message = unanswered_.erase(message)) {
        nacks.push_back({std::move(message->second.ack_id), Answer::nack});
        if (!message->second.partition.empty()) partitions.insert(message->second.partition);
    }
    if (!partitions.empty()) withdraw(end, partitions, nacks);
}

void Subscriber::withdraw(UnansweredMessages::iterator begin,
                          const std::set<std::string>& partitions, std::vector<Reply>& nacks) {
    SF_ASSERT(!partitions.contains(""));
    while (begin != unanswered_.end()) {
        auto& [tag, message] = *begin;
        if (!partitions.contains(message.partition)) {
            ++begin;
            continue;
        }
        if (tag <= last_taken_) withdrawn_.insert(tag);
        if (held_.is_paused(message.partition)) {
            held_.add_behind(tag, std::move(message.ack_id), message.partition);
        } else {
            nacks.push_back({std::move(message.ack_id), Answer::nack});
        }
        begin = unanswered_.erase(begin);
    }
}

Result<MessageId> Subscriber::id_of(const Delivery& delivery) const {
    return MessageId{origin_, settings_.key, delivery.record.sequence};
}

Lag Subscriber::lag() const {
    const Lock lock{mutex_};
    return {unanswered_.size() + held_.behind_count(), held_.held_count()};
}

}  // namespace streamfile::detail::pubsub
