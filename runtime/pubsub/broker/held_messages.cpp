#include "runtime/pubsub/broker/held_messages.hpp"

#include "format/errors/assert.hpp"

namespace streamfile::detail::pubsub {

void HeldMessages::hold(std::uint64_t tag, std::string ack_id, const std::string& partition,
                        Instant due) {
    SF_ASSERT(!held_.contains(tag));
    held_.emplace(tag, Held{std::move(ack_id), partition});
    wheel_.schedule(due, tag);
    if (!partition.empty()) ++paused_[partition].holds;
}

void HeldMessages::add_behind(std::uint64_t tag, std::string ack_id, const std::string& partition) {
    SF_ASSERT(is_paused(partition));
    paused_.at(partition).behind.emplace(tag, std::move(ack_id));
}

void HeldMessages::take_due(Instant now, std::vector<Reply>& nacks) {
    while (const std::optional<std::uint64_t> due = wheel_.pop(now)) {
        SF_ASSERT(held_.contains(*due));
        Held held = std::move(held_.extract(*due).mapped());
        if (held.partition.empty()) {
            nacks.push_back({std::move(held.ack_id), Answer::nack});
            continue;
        }
        Pause& pause = paused_.at(held.partition);
        pause.behind.emplace(*due, std::move(held.ack_id));
        SF_ASSERT(pause.holds > 0);
        if (--pause.holds > 0) continue;
        for (auto& [tag, ack_id] : pause.behind) nacks.push_back({std::move(ack_id), Answer::nack});
        paused_.erase(held.partition);
    }
}

std::size_t HeldMessages::behind_count() const {
    std::size_t count = 0;
    for (const auto& [partition, pause] : paused_) count += pause.behind.size();
    return count;
}

}  // namespace streamfile::detail::pubsub
