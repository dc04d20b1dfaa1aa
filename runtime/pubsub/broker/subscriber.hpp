#pragma once

#include "runtime/broker/connection.hpp"
#include "runtime/pubsub/broker/held_messages.hpp"
#include "runtime/pubsub/broker/response.hpp"

#include <map>
#include <set>

namespace streamfile::detail::pubsub {

/// Has each message of one subscription from its arrival until it is answered. As a task it starts
/// and stops the pull, and nacks what has waited out its delay or outlasted `max_lease`.
///
/// Where acks must come in order, no message can be acked while an earlier one of its partition is
/// to come again. So it is withdrawn: it reaches no handler, and is nacked with the earlier one.
class Subscriber final : public Source, public Task, private Listener {
public:
    Subscriber(std::shared_ptr<Service> service, std::string_view project, Settings settings,
               std::chrono::nanoseconds max_lease, std::shared_ptr<Status> status,
               const AppEnvironment& environment);

    [[nodiscard]] const Settings& settings() const { return settings_; }
    [[nodiscard]] Status& status() const { return *status_; }
    /// Only before the first step.
    void set_cap(std::uint32_t cap) { terms_.cap = cap; }

    bool next(Delivery& delivery, bool alone) override;
    bool may_deliver(const Delivery& delivery) override;
    bool settle(Deliveries deliveries) override;
    [[nodiscard]] bool can_seek() const override { return false; }
    [[nodiscard]] bool commits_effects() const override { return false; }
    [[nodiscard]] std::vector<Input> inputs() override { return {}; }
    [[nodiscard]] MessageId id_of(const Delivery& delivery) const override;
    [[nodiscard]] Lag lag() const override;

    Step step(Instant now, std::size_t limit) override;
    /// Nacks what no handler has answered. Held messages are left to their leases.
    void close();

private:
    /// A message that no handler has answered yet.
    struct Open {
        std::shared_ptr<const OwnedRecord> record;
        std::string ack_id;
        std::uint32_t counted = 0;
        Instant expires;
        /// Its ordering key if acks must come in order, and otherwise empty.
        std::string partition;
    };
    using OpenMessages = std::map<std::uint64_t, Open>;

    void arrived(std::span<const Received> messages) override;
    void connected() override { status_->run(); }
    void interrupted(const Error& error) override { status_->pause(error); }
    void failed(const Error& error) override { status_->fail(error); }
    void warn(std::string_view message) override { status_->log(LogLevel::warning, message); }

    // These four need the lock.

    /// False if the message may be with another consumer by now. Those that must be acked after it
    /// are then withdrawn.
    bool keep_if_leased(OpenMessages::iterator open);
    /// Moves messages, and those behind them in their partitions, from `open_` to `nacks`.
    void give_back(OpenMessages::iterator begin, OpenMessages::iterator end,
                   std::vector<Reply>& nacks);
    /// Withdraws the messages of these partitions, from `begin` on. Those of a paused partition
    /// wait in `held_`, and the others go to `nacks`.
    void withdraw(OpenMessages::iterator begin, const std::set<std::string>& partitions,
                  std::vector<Reply>& nacks);
    /// Why the answer to a message that is no longer open cannot be taken, if that matters.
    std::optional<Error> refusal_of_late(const Delivery& delivery);

    void warn_of(Response::Concern concern, const Delivery& delivery);

    std::shared_ptr<Service> service_;
    std::string origin_;
    Settings settings_;
    Terms terms_;
    std::shared_ptr<Status> status_;
    std::shared_ptr<Clock> clock_;
    bool started_ = false;
    /// Keeps the views of the last delivery good, however soon it is settled.
    std::shared_ptr<const OwnedRecord> current_;

    mutable std::mutex mutex_;
    /// By number of arrival, which is also the order in which they expire.
    OpenMessages open_;
    std::uint64_t last_arrived_ = 0;
    std::uint64_t last_taken_ = 0;
    /// How many messages have lost their lease since the last warning.
    std::size_t lost_leases_ = 0;
    /// The tags of messages that were withdrawn after `next`, and are not settled yet.
    std::set<std::uint64_t> withdrawn_;
    /// For the next step to send.
    std::vector<Reply> due_nacks_;
    HeldMessages held_;
    bool closed_ = false;

    /// Last, since its threads use the rest.
    std::unique_ptr<Pull> pull_;
};

}  // namespace streamfile::detail::pubsub
