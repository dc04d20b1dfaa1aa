#include "runtime/retry_headers.hpp"

namespace streamfile::detail {
namespace {

constexpr std::string_view count_header = "x-ruststream-retry-count";
constexpr std::string_view key_header = "x-dead-letter-key";
constexpr std::string_view sequence_header = "x-dead-letter-sequence";
constexpr std::string_view subscription_header = "x-dead-letter-subscription";
constexpr std::string_view reason_header = "x-dead-letter-reason";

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
    changed.set(count_header, std::to_string(attempts));
    return changed;
}

Headers dead_letter_headers(const Delivery& delivery, Sequence sequence,
                            std::string_view subscription) {
    Headers headers = copy_headers(delivery.record.headers, delivery.attempt);
    headers.set(key_header, delivery.record.key);
    headers.set(sequence_header, std::to_string(sequence));
    headers.set(subscription_header, subscription);
    headers.set(reason_header, shortened(reason_of(delivery)));
    return headers;
}

Headers redriven_headers(HeadersView headers) {
    Headers changed{headers};
    for (const std::string_view name :
         {count_header, key_header, sequence_header, subscription_header, reason_header}) {
        changed.erase(name);
    }
    return changed;
}

}  // namespace streamfile::detail
