#include <streamfile/operations.hpp>

#include "format/errors/try.hpp"
#include "format/file/entry.hpp"
#include "runtime/operations/stopped_subscription.hpp"
#include "runtime/persistence/pattern_search.hpp"

namespace streamfile {

Result<Unsubscribed> unsubscribe(Store& store, std::string_view subscription) {
    using namespace detail;
    Unsubscribed result;
    const auto remove = [&](const StoredSubscription& stored, Commit& commit) -> Result<void> {
        const Handle& handle = *stored.handle;
        const SubscriptionEntry& entry = stored.entry;
        result = {entry.key, SF_TRY(count_lag(stored)), SF_TRY(stored.count_waiting())};
        for (const EntryKind kind : {EntryKind::retry_page, EntryKind::key_row,
                                     EntryKind::settled_page, EntryKind::wait, EntryKind::error}) {
            SF_TRY(erase_entries(handle, entry_prefix(kind, entry.id), commit));
        }
        SF_TRY(erase_entries(handle, pattern_pin_name(subscription), commit));
        for (const std::string& name :
             {start_time_entry_name(subscription), lapses_entry_name(subscription)}) {
            if (SF_TRY(handle.entry(name))) commit.erase(name);
        }
        commit.erase(entry.pattern ? entry_name(Space::pattern, subscription)
                                   : pin_name(entry.key, subscription));
        commit.erase(subscription_entry_name(subscription));
        return {};
    };
    SF_TRY(change_stopped_subscription(store, subscription, remove));
    return result;
}

}  // namespace streamfile
