#pragma once

#include "runtime/delivery/delivery.hpp"

// These functions set the runtime's own headers on copies and dead letters. A header replaces any
// earlier one of the same name, so headers do not pile up over retries.
namespace streamfile::detail {

/// The headers for a copy of a message that has been delivered `attempts` times.
Headers copy_headers(HeadersView headers, std::uint32_t attempts);

/// The headers for a copy that goes through a pipe, where only headers can carry the count of
/// attempts. A dead letter arrives with the count of its original message, so a copy of one also
/// gets the header `x-dead-letter-retried`, which says that the count is now of the dead letter's
/// own deliveries.
Headers piped_copy_headers(HeadersView headers, std::uint32_t attempts);
/// The attempt with which a message from a pipe is to be delivered. It is 1 if the header with the
/// count of attempts is missing or is not a number, and for a dead letter that has not been retried
/// itself.
std::uint32_t piped_attempt(HeadersView headers);

/// The headers for the dead letter of a delivery. `sequence` is that of the original message, in
/// the key from which it was delivered.
Headers dead_letter_headers(const Delivery& delivery, Sequence sequence,
                            std::string_view subscription);

/// The headers for a dead letter that is redriven: those of `headers`, without any that the runtime
/// sets on copies and dead letters.
Headers redriven_headers(HeadersView headers);

}  // namespace streamfile::detail
