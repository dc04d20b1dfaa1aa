#include "runtime/delivery/retry_headers.hpp"

#include "format/headers/header_names.hpp"

#include <charconv>
#include <limits>

namespace streamfile::detail {
namespace {

namespace names = runtime_headers;

}  // namespace

Headers copy_headers(HeadersView headers, std::uint32_t attempts) {
    Headers changed{headers};
    if (attempts > 0) changed.set(names::count, std::to_string(attempts));
    return changed;
}

Delivery next_attempt_of(const Delivery& delivery) {
    const Headers headers = copy_headers(delivery.record.headers, delivery.spent_attempts());
    Delivery next;
    next.record = delivery.record;
    next.record.headers = headers;
    next.attempt = std::max(delivery.attempt, delivery.spent_attempts() + 1);
    next.tag = delivery.tag;
    next.dispatcher = delivery.dispatcher;
    return copy_of(next);
}

Headers piped_copy_headers(HeadersView headers, std::uint32_t attempts) {
    Headers changed = copy_headers(headers, attempts);
    if (attempts > 0 && headers.find(names::key)) changed.set(names::retried, "true");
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
    headers.erase(names::error);
    if (const std::string error = error_of(delivery); !error.empty()) {
        headers.set(names::error, error);
    }
    return headers;
}

Headers redriven_headers(HeadersView headers) {
    Headers changed{headers};
    for (const std::string_view name : names::all) changed.erase(name);
    return changed;
}

}  // namespace streamfile::detail
