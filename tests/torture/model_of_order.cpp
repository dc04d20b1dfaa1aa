#include "tests/torture/model.hpp"

#include <fmt/format.h>
#include <algorithm>
#include <set>

namespace streamfile::testing {

std::string Model::partition_of(std::string_view payload) {
    return std::to_string(payload.size() % 3);
}

std::string Model::lane_of(std::string_view key, std::string_view payload) const {
    return std::string{key} + (ordering == Ordering::per_key ? "" : "/" + partition_of(payload));
}

void Model::check_order(const Snapshot& file) {
    // Where each message has ended: its index among the outputs, or nothing for a dead letter.
    std::map<std::string_view, std::optional<std::size_t>> ends;
    for (const char* key : {ordered, lane_dead}) {
        const auto found = file.keys.find(key);
        if (found == file.keys.end()) continue;
        for (const std::optional<std::string>& payload : found->second.payloads) {
            const auto index = key == ordered ? std::optional{ends.size()} : std::nullopt;
            if (!payload || !ends.emplace(*payload, index).second) {
                return violate(fmt::format("a message has ended twice, or as a copy, in {}", key));
            }
        }
    }

    struct Progress {
        bool has_unended = false;
        std::optional<std::size_t> last_output;
    };
    std::map<std::string, Progress> lanes;
    std::size_t ended = 0;
    std::size_t aside = 0;
    unended_in_lanes_ = 0;
    for (const auto& [key, payloads] : lane_inputs_) {
        for (Sequence sequence = 1; sequence <= payloads.size(); ++sequence) {
            const std::string& payload = payloads[sequence - 1];
            Progress& progress = lanes[lane_of(key, payload)];
            const auto end = ends.find(payload);
            if (end == ends.end()) {
                progress.has_unended = true;
                ++unended_in_lanes_;
                if (sequence >= file.keys.at(key).first) continue;
                // The bytes of a waiting message may have been moved aside.
                ++aside;
                const auto is_this = [&, &name = key](const WaitingMessage& message) {
                    return message.key == name && message.sequence == sequence;
                };
                if (std::ranges::none_of(file.waiting, is_this)) {
                    violate(fmt::format("{} {} is freed, and has not ended", key, sequence));
                }
                continue;
            }
            ++ended;
            const std::optional<std::size_t> output = end->second;
            if (progress.has_unended || (output && output < progress.last_output)) {
                violate(fmt::format("{} {} has overtaken an earlier message", key, sequence));
            }
            if (output) progress.last_output = output;
        }
    }
    if (ended != ends.size()) violate("something has ended that is no message of a lane");

    const auto stored =
        std::ranges::find(file.subscriptions, std::string{lane} + "*", &SubscriptionInfo::key);
    if (stored == file.subscriptions.end()) {
        // A file of format 1 cannot have the subscription.
        unended_in_lanes_ = 0;
    } else if (stored->lag + aside != unended_in_lanes_ || stored->waiting_retries > lanes.size()) {
        violate(fmt::format("{} messages of {} lanes have not ended, but the lag is {} and {} wait",
                            unended_in_lanes_, lanes.size(), stored->lag, stored->waiting_retries));
    }
}

}  // namespace streamfile::testing
