#include "runtime/operations/move_aside.hpp"

#include "format/errors/try.hpp"
#include "runtime/operations/subscription_change.hpp"
#include "runtime/persistence/aside.hpp"

namespace streamfile::detail {
namespace {

constexpr std::size_t keys_listed_at_once = 8192;

Result<void> move_waits_aside_of(Store& store, const StoredSubscription& subscription,
                                 bool& has_moved) {
    std::vector<std::string> keys;
    std::optional<SubscriptionChange> change;
    KeyReader reader{store};
    const auto move_in_keys = [&]() -> Result<void> {
        if (!change && !keys.empty())
            change = SF_TRY(SubscriptionChange::begin(store, subscription.name));
        while (change && !keys.empty()) {
            std::size_t left = 0;
            SF_TRY(change->step([&](SubscriptionEdit& edit) -> Result<void> {
                constexpr std::size_t step_bytes = std::size_t{1} << 20;
                for (left = keys.size();
                     left > 0 && edit.other_entries().size_bytes() < step_bytes;) {
                    if (!SF_TRY(move_waits_aside(edit, keys[left - 1], reader))) --left;
                }
                has_moved |= edit.is_changed();
                return {};
            }));
            keys.resize(left);
        }
        return {};
    };
    SubscriptionEdit listing = SF_TRY(load_for_reading(subscription));
    SF_TRY(listing.waiting().scan_all({}, [&](std::string_view key, const Wait& wait) {
        if (wait.aside_bytes == 0 && (keys.empty() || keys.back() != key)) keys.emplace_back(key);
        return keys.size() < keys_listed_at_once ? Result<void>{} : move_in_keys();
    }));
    return move_in_keys();
}

}  // namespace

Result<bool> move_all_waits_aside(Store& store) {
    Handle& handle = Access::handle(store);
    SF_TRY(handle.refresh());
    if (handle.format() == Format::one) return false;
    bool has_moved = false;
    for (const StoredSubscription& subscription : SF_TRY(StoredSubscription::all(handle))) {
        SF_TRY(move_waits_aside_of(store, subscription, has_moved));
    }
    return has_moved;
}

}  // namespace streamfile::detail
