#include "runtime/delivery/retry_headers.hpp"

#include "format/headers/header_names.hpp"

#include <charconv>
#include <limits>

namespace streamfile::detail {
namespace {

namespace names = runtime_headers;

constexpr std::size_t max_reason_bytes = names::max_value_bytes;

/// Cuts a reason down to the size limit. It cuts between characters, so valid UTF-8 stays valid.
std::string_view shortened(std::string_view reason) {
    if (reason.size() <= max_reason_bytes) return reason;
    std::size_t size = max_reason_bytes;
    while (size > max_reason_bytes - 3 && (reason[size] & 0xC0) == 0x80) --size;
    return reason.substr(0, size);
}

}  // namespace

Headers copy_headers(HeadersView headers, std::uint32_t attempts) {
    Headers changed{headers};
    changed.set(names::count, std::to_string(attempts));
    return changed;
}

Headers piped_copy_headers(HeadersView headers, std::uint32_t attempts) {
    Headers changed = copy_headers(headers, attempts);
    if (headers.find(names::key)) changed.set(names::retried, "true");
    return changed;
}

std::uint32_t piped_attempt(HeadersView headers) {
    const std::optional<std::string_view> text = headers.find(names::count);
    if (!text || (headers.find(names::key) && !headers.find(names::retried))) return 1;
    constexpr std::uint32_t most = std::numeric_limits<std::uint32_t>::max();
    std::uint32_t count = most;
    const auto [end, error] = std::from_chars(text->begin(), text->end(), count);
    if (error == std::errc::invalid_argument || end != text->end()) return 1;
    return std::min(count, most - 1) + 1;
}

Headers dead_letter_headers(const Delivery& delivery, Sequence sequence,
                            std::string_view subscription) {
    Headers headers = copy_headers(delivery.record.headers, delivery.attempt);
    headers.erase(names::retried);
    headers.set(names::key, delivery.record.key);
    headers.set(names::sequence, std::to_string(sequence));
    headers.set(names::subscription, subscription);
    headers.set(names::reason, shortened(reason_of(delivery)));
    return headers;
}

Headers redriven_headers(HeadersView headers) {
    Headers changed{headers};
    for (const std::string_view name : names::all) changed.erase(name);
    return changed;
}

}  // namespace streamfile::detail
