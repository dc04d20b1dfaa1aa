#include "runtime/retry_headers.hpp"

namespace streamfile::detail {
namespace {

constexpr std::size_t max_reason_bytes = 2048;

/// Cuts between characters, so that UTF-8 stays UTF-8.
std::string_view shortened(std::string_view reason) {
    if (reason.size() <= max_reason_bytes) return reason;
    std::size_t size = max_reason_bytes;
    while (size > max_reason_bytes - 3 && (reason[size] & 0xC0) == 0x80) --size;
    return reason.substr(0, size);
}

}  // namespace

Headers copy_headers(HeadersView headers, std::uint32_t attempts) {
    Headers changed{headers};
    changed.set("x-ruststream-retry-count", std::to_string(attempts));
    return changed;
}

Headers dead_letter_headers(const Delivery& delivery, Sequence sequence,
                            std::string_view subscription) {
    Headers headers = copy_headers(delivery.record.headers, delivery.attempt);
    headers.set("x-dead-letter-key", delivery.record.key);
    headers.set("x-dead-letter-sequence", std::to_string(sequence));
    headers.set("x-dead-letter-subscription", subscription);
    headers.set("x-dead-letter-reason", shortened(reason_of(delivery)));
    return headers;
}

}  // namespace streamfile::detail
