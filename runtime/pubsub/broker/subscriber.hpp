#pragma once

#include "engine/threads/mutex.hpp"
#include "runtime/broker/connection.hpp"
#include "runtime/pubsub/broker/held_messages.hpp"
#include "runtime/pubsub/broker/response.hpp"

#include <map>
#include <set>

namespace streamfile::detail::pubsub {

/// The source of one Pub/Sub subscription. It keeps each message from its arrival until it is acked
/// or nacked. As a task, it starts and stops the `Pull`, and nacks each message whose retry delay
/// has passed or that has gone unanswered for `max_lease`.
///
/// A *partition* is the set of messages that share an ordering key. With both ordering and
/// exactly-once delivery on, Pub/Sub accepts a partition's acks only in order. So when a message
/// must be redelivered, the later messages of its partition are *withdrawn*: they are nacked along
/// with it. A withdrawn message is not passed to a handler. If a handler already has the message,
/// the handler's ack is refused.
class Subscriber final : public Source,
                         public Task,
                         private Listener,
                         public std::enable_shared_from_this<Subscriber> {
public:
    Subscriber(std::shared_ptr<Service> service, std::string_view project, Settings settings,
               std::chrono::nanoseconds max_lease, std::shared_ptr<Status> status,
               const AppEnvironment& environment);

    [[nodiscard]] const Settings& settings() const { return settings_; }
    [[nodiscard]] Status& status() const { return *status_; }
    /// Sets the most deliveries that the dead-letter policy allows. Call it before the first step.
    void set_cap(std::uint32_t cap) {
        SF_ASSERT(!started_);
        limits_.cap = cap;
    }

    bool next(Delivery& delivery) override;
    [[nodiscard]] Instant deadline() const override;
    bool may_deliver(const Delivery& delivery) override;
    bool settle(Deliveries deliveries) override;
    [[nodiscard]] bool can_seek() const override { return false; }
    [[nodiscard]] bool commits_effects() const override { return false; }
    [[nodiscard]] std::shared_ptr<Task> task() override { return shared_from_this(); }
    [[nodiscard]] Result<MessageId> id_of(const Delivery& delivery) const override;
    [[nodiscard]] Lag lag() const override;

    Step step(Instant now, std::size_t limit) override;
    /// Nacks the messages that no handler has answered, and closes the pull. Messages that are
    /// waiting out a retry delay are not nacked, and come again when their leases run out.
    Result<void> close() override;

private:
    /// A message that no handler has answered yet.
    struct Unanswered {
        std::shared_ptr<const OwnedRecord> record;
        std::string ack_id;
        std::uint32_t delivery_count = 0;
        /// The message's time of arrival plus `max_lease`. If it is still unanswered then, it is
        /// nacked.
        Instant expires;
        /// The message's ordering key if acks must come in order, and otherwise empty.
        std::string partition;
    };
    using UnansweredMessages = std::map<std::uint64_t, Unanswered>;

    void arrived(std::span<const Received> messages) override;
    void connected() override { status_->run(); }
    void interrupted(const Error& error) override { status_->pause(error); }
    void failed(const Error& error) override { status_->fail(error); }
    void warn(std::string_view message) override { status_->log(LogLevel::warning, message); }

    /// Returns whether the message may still go to a handler. Returns false if its lease has run
    /// out or `max_lease` has passed since it arrived, because another consumer may then get it.
    /// Before returning false, it withdraws the later messages of the same partition, so that they
    /// are nacked and not handled.
    bool keep_if_leased(UnansweredMessages::iterator message) SF_REQUIRES(mutex_);
    /// Keeps a postponed message leased, for `next` to give again. Returns false if it has to be
    /// nacked like a retry, because `max_lease` ends too soon or acks must come in order.
    bool postpone(const Delivery& delivery) SF_REQUIRES(mutex_);
    /// Removes a range of messages from `unanswered_`, and adds a nack for each to `nacks`. Where
    /// acks must come in order, it then calls `withdraw` for the later messages of the same
    /// partitions.
    void give_back(UnansweredMessages::iterator begin, UnansweredMessages::iterator end,
                   std::vector<Reply>& nacks) SF_REQUIRES(mutex_);
    /// Removes the messages of these partitions from `unanswered_`, from `begin` on, so that they
    /// are nacked and not handled. If a partition is paused for a retry delay, its messages wait in
    /// `held_` until the pause ends. The others go to `nacks`.
    void withdraw(UnansweredMessages::iterator begin, const std::set<std::string>& partitions,
                  std::vector<Reply>& nacks) SF_REQUIRES(mutex_);
    /// Returns the error with which to refuse a late settlement. A settlement is late if its
    /// message has left `unanswered_`, because `max_lease` ran out or `withdraw` removed it.
    /// Pub/Sub will deliver that message again whatever the settlement says. Two late settlements
    /// get no error, since they ask for just that: any abandon, and the retry of a withdrawn
    /// message.
    std::optional<Error> refusal_of_late(const Delivery& delivery) SF_REQUIRES(mutex_);

    void warn_of(Response::Concern concern, const Delivery& delivery) SF_EXCLUDES(mutex_);

    // Constant once the app runs.
    std::shared_ptr<Service> service_;
    std::string origin_;
    Settings settings_;
    ResponseLimits limits_;
    std::shared_ptr<Status> status_;
    std::shared_ptr<Clock> clock_;

    /// Keeps a step from running while the pull is closed, or afterwards. Taken before `mutex_`.
    Mutex step_mutex_;
    bool is_pull_closed_ SF_GUARDED_BY(step_mutex_) = false;
    /// Whether the pull was started. Only `step` changes this, on one thread at a time.
    bool started_ = false;

    mutable Mutex mutex_;
    /// Owns the bytes that the latest delivery's record points to. They stay valid until `next`
    /// gives another delivery, even if the message is settled before then.
    std::shared_ptr<const OwnedRecord> current_ SF_GUARDED_BY(mutex_);
    /// The unanswered messages, by tag. A tag is a message's number in order of arrival, so this is
    /// also the order in which they expire.
    UnansweredMessages unanswered_ SF_GUARDED_BY(mutex_);
    std::uint64_t last_arrived_ SF_GUARDED_BY(mutex_) = 0;
    /// The tag (number in order of arrival) of the last message that `next` delivered or skipped.
    std::uint64_t last_taken_ SF_GUARDED_BY(mutex_) = 0;
    /// The tags of postponed messages, by when they are due.
    std::multimap<Instant, std::uint64_t> postponed_ SF_GUARDED_BY(mutex_);
    /// How many messages have lost their lease since the last warning.
    std::size_t lost_leases_ SF_GUARDED_BY(mutex_) = 0;
    /// The tags of messages that `withdraw` removed from `unanswered_` after `next` had handed them
    /// out. Each tag stays until its delivery is settled, so that `refusal_of_late` can tell a
    /// withdrawn message from one that went unanswered for `max_lease`.
    std::set<std::uint64_t> withdrawn_ SF_GUARDED_BY(mutex_);
    /// The nacks that the next step will send.
    std::vector<Reply> due_nacks_ SF_GUARDED_BY(mutex_);
    HeldMessages held_ SF_GUARDED_BY(mutex_);
    bool closed_ SF_GUARDED_BY(mutex_) = false;

    /// Constant after construction. It is declared last so that it is destroyed first, because its
    /// threads use the other fields.
    std::unique_ptr<Pull> pull_;
};

}  // namespace streamfile::detail::pubsub
