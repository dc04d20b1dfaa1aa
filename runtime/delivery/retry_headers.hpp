#pragma once

#include "runtime/delivery/delivery.hpp"

// The headers that the runtime sets. Each replaces any of its name, so that none pile up.
namespace streamfile::detail {

/// For a message that has been delivered so many times.
Headers copy_headers(HeadersView headers, std::uint32_t attempts);

/// The same where the headers are all that tells the count.
Headers piped_copy_headers(HeadersView headers, std::uint32_t attempts);
/// The number of such a message's next delivery. A count that is no number stands for none.
std::uint32_t piped_attempt(HeadersView headers);

/// `sequence` is the message's own, in the key from which it was delivered.
Headers dead_letter_headers(const Delivery& delivery, Sequence sequence,
                            std::string_view subscription);

/// For a dead letter that starts afresh: without any of those.
Headers redriven_headers(HeadersView headers);

}  // namespace streamfile::detail
