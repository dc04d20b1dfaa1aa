#pragma once

#include "engine/batch/commit.hpp"
#include "runtime/delivery/owned_record.hpp"

#include <map>
#include <string>

// Records as Pub/Sub carries them.
namespace streamfile::detail::pubsub {

inline constexpr std::string_view attempt_header = "pubsub-delivery-attempt";

struct Message {
    std::string data;
    std::map<std::string, std::string> attributes;
    std::string ordering_key;

    [[nodiscard]] std::size_t size_bytes() const;
};

/// One delivery of a message.
struct Received {
    Message message;
    Sequence id = 0;
    Timestamp published;
    std::string ack_id = {};
    /// The service's count of deliveries, or 0 where it keeps none.
    std::uint32_t delivery_count = 0;
    /// True if this message must be acked after all earlier ones with the same ordering key.
    /// Pub/Sub requires that when ordering and exactly-once delivery are both on.
    bool acked_in_order = false;
};

/// Checks the name of a topic or a subscription against Pub/Sub's rules.
Result<void> check_resource_name(std::string_view what, std::string_view name);

/// Converts a record to a message. Fails if Pub/Sub cannot carry every part of the record.
Result<Message> message_of(const PendingRecord& pending);
OwnedRecord record_of(std::string_view topic, const Received& received);

}  // namespace streamfile::detail::pubsub
