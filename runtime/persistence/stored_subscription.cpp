#include "runtime/persistence/stored_subscription.hpp"

#include "format/errors/try.hpp"
#include "format/text/name.hpp"

namespace streamfile::detail {

Result<SubscriptionEntry> load_subscription(const Handle& handle, std::string_view name,
                                            std::string_view value, const RetryPageVisitor& visit) {
    std::optional<SubscriptionEntry> entry = decode_subscription(value);
    bool is_sound = entry && is_name(name, limits::subscription_name_bytes);
    const auto decode = [&](std::string_view page_name, std::string_view page) {
        const auto retries = decode_retry_page(page);
        is_sound = is_sound && retries;
        if (retries) visit(page_name, *retries);
    };
    if (is_sound) SF_TRY(handle.for_each_entry(retry_page_prefix(entry->id), decode));
    if (!is_sound) return malformed_subscription(handle.path(), name);
    return *std::move(entry);
}

}  // namespace streamfile::detail
