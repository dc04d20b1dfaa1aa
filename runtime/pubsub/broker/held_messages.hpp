#pragma once

#include "runtime/pubsub/service/service.hpp"
#include "runtime/timers/timer_wheel.hpp"

#include <map>
#include <unordered_map>

namespace streamfile::detail::pubsub {

/// Pub/Sub cannot nack with a delay, so a message that is to be retried later is *held*: it stays
/// leased until its delay has passed, and is then nacked. This class keeps the held messages. Where
/// acks must come in order, it also keeps the later messages of a held message's *partition*, which
/// is the set of messages that share its ordering key.
///
/// A `tag` is a message's number in order of arrival. Only one thread at a time may use the class.
class HeldMessages {
public:
    explicit HeldMessages(Instant now) : wheel_(now) {}

    /// Holds a message until `due`. A non-empty `partition` is *paused* until the last of its held
    /// messages falls due. The caller must pass each message of a paused partition to `add_behind`,
    /// and must not deliver it.
    void hold(std::uint64_t tag, std::string ack_id, const std::string& partition, Instant due);
    [[nodiscard]] bool is_paused(const std::string& partition) const {
        return paused_.contains(partition);
    }
    /// Keeps a message of a paused partition, to be nacked when the pause ends.
    void add_behind(std::uint64_t tag, std::string ack_id, const std::string& partition);
    /// Appends the nacks that are due to `nacks`. The messages of a partition are nacked together
    /// when its pause ends, in the order in which they arrived.
    void take_due(Instant now, std::vector<Reply>& nacks);

    [[nodiscard]] Instant next_deadline() const { return wheel_.next_deadline(); }
    [[nodiscard]] std::size_t held_count() const { return held_.size(); }
    [[nodiscard]] std::size_t behind_count() const;

private:
    struct Held {
        std::string ack_id;
        std::string partition;
    };
    struct Pause {
        /// How many messages of the partition are in `held_`.
        std::size_t holds = 0;
        /// The messages that will be nacked when the pause ends. It maps each message's number in
        /// order of arrival to its ack id.
        std::map<std::uint64_t, std::string> behind;
    };

    TimerWheel wheel_;
    std::unordered_map<std::uint64_t, Held> held_;
    std::unordered_map<std::string, Pause> paused_;
};

}  // namespace streamfile::detail::pubsub
