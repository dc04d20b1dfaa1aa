#include <streamfile/operations.hpp>

#include "format/errors/try.hpp"
#include "format/file/entry.hpp"
#include "runtime/operations/stopped_subscription.hpp"
#include "runtime/persistence/pattern_search.hpp"

namespace streamfile {

Result<Unsubscribed> unsubscribe(Store& store, std::string_view subscription) {
    using namespace detail;
    Unsubscribed result;
    const auto remove = [&](SubscriptionChange& change) -> Result<void> {
        StoredSubscription& stored = change.subscription;
        const Handle& handle = *stored.handle;
        SubscriptionEntry& entry = stored.entry;
        Commit& commit = change.commit;
        result = {entry.key, SF_TRY(count_lag(stored)), SF_TRY(stored.count_waiting())};
        // What a part of this leaves behind must be sound, and may only repeat messages. So the
        // pages, which depend on each other, go in one step. A row goes after the waits that are
        // found through it, and before the retries whose originals it calls settled.
        if (entry.pattern) entry.pattern->start = Position::beginning();
        SF_TRY(handle.for_each_entry(
            entry_prefix(EntryKind::settled_page, entry.id),
            [&](std::string_view name, std::string_view) { commit.erase(name); }));
        for (const EntryKind kind :
             {EntryKind::wait, EntryKind::key_row, EntryKind::retry_page, EntryKind::error}) {
            SF_TRY(change.erase_entries(entry_prefix(kind, entry.id)));
        }
        SF_TRY(change.erase_entries(pattern_pin_name(subscription)));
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
