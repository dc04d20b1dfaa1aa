#pragma once

#include "runtime/pubsub/service/service.hpp"
#include "runtime/timers/timer_wheel.hpp"

#include <map>
#include <unordered_map>

namespace streamfile::detail::pubsub {

/// Pub/Sub cannot nack with a delay, so a message that is to be retried later is *held*: it stays
/// leased until its delay has passed, and is then nacked. This class keeps the held messages, and
/// those that wait behind them in their partitions. A tag is a message's number in order of
/// arrival. One thread at a time.
class HeldMessages {
public:
    explicit HeldMessages(Instant now) : wheel_(now) {}

    /// Holds a message until `due`. Unless `partition` is empty, it also *pauses* that partition:
    /// none of its messages is to be delivered until the delays of all its held messages have
    /// passed.
    void hold(std::uint64_t tag, std::string ack_id, const std::string& partition, Instant due);
    [[nodiscard]] bool is_paused(const std::string& partition) const {
        return paused_.contains(partition);
    }
    /// Keeps a message of a paused partition until the pause ends.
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
        /// The ack ids, by tag, of the messages that will be nacked when the pause ends.
        std::map<std::uint64_t, std::string> behind;
    };

    TimerWheel wheel_;
    std::unordered_map<std::uint64_t, Held> held_;
    std::unordered_map<std::string, Pause> paused_;
};

}  // namespace streamfile::detail::pubsub
