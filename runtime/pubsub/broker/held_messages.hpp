#pragma once

#include "runtime/pubsub/service/service.hpp"
#include "runtime/timers/timer_wheel.hpp"

#include <map>
#include <unordered_map>

namespace streamfile::detail::pubsub {

/// The messages that stay leased until a delay has passed and are then nacked, and those that wait
/// behind them in their partition. A tag is a message's number of arrival. One thread at a time.
class HeldMessages {
public:
    explicit HeldMessages(Instant now) : wheel_(now) {}

    /// A `partition` that is not empty is paused until `due`.
    void hold(std::uint64_t tag, std::string ack_id, const std::string& partition, Instant due);
    [[nodiscard]] bool is_paused(const std::string& partition) const {
        return paused_.contains(partition);
    }
    /// Keeps a message of a paused partition until the pause ends.
    void add_behind(std::uint64_t tag, std::string ack_id, const std::string& partition);
    /// Adds the nacks that are due. Those of one partition come together, in order of arrival.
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
        /// The ack ids of the others, by tag.
        std::map<std::uint64_t, std::string> behind;
    };

    TimerWheel wheel_;
    std::unordered_map<std::uint64_t, Held> held_;
    std::unordered_map<std::string, Pause> paused_;
};

}  // namespace streamfile::detail::pubsub
