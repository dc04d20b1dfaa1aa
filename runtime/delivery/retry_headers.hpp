#pragma once

#include "runtime/delivery/delivery.hpp"

// These functions set the runtime's own headers on retry copies and dead letters. A header replaces
// any earlier one of the same name, so headers do not pile up over retries.
namespace streamfile::detail {

/// Returns `headers` for a retry copy, with the retry count set to `attempts`: the number of times
/// that the message has been delivered. A count of 0 leaves them as they are.
Headers copy_headers(HeadersView headers, std::uint32_t attempts);

/// Returns a copy of the message for its next attempt, with the headers that a retry copy would
/// have.
Delivery next_attempt_of(const Delivery& delivery);

/// The headers for a retry copy that goes through a pipe, where the count of attempts can travel
/// only in a header.
///
/// If the message being retried is a dead letter, the copy also gets `x-dead-letter-retried`. That
/// header tells `piped_attempt` that the count is of deliveries of the dead letter itself. In a
/// dead letter without it, the count is of the failed attempts at the original message.
Headers piped_copy_headers(HeadersView headers, std::uint32_t attempts);
/// Returns the attempt number for a message that was read from a pipe: one more than the count of
/// attempts in its headers. Returns 1 if that count is missing or is not a number, or if the
/// message is a dead letter that has not itself been retried.
std::uint32_t piped_attempt(HeadersView headers);

/// The headers for the dead letter of a delivery. `sequence` is the original message's sequence in
/// the key that the subscription reads.
Headers dead_letter_headers(const Delivery& delivery, Sequence sequence,
                            std::string_view subscription);

/// Returns the headers with which a dead letter is redriven: `headers`, without the retry count and
/// the dead-letter headers that the runtime added.
Headers redriven_headers(HeadersView headers);

}  // namespace streamfile::detail
