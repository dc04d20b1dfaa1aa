#include <streamfile/operations.hpp>

#include "format/errors/try.hpp"
#include "format/file/entry.hpp"
#include "runtime/operations/subscription_change.hpp"
#include "runtime/persistence/lag.hpp"

namespace streamfile {
namespace {

using namespace detail;

/// Erases a subscription's entries, in one commit or, if they are very many, in several.
class Remover {
public:
    Remover(StoredSubscription subscription, const std::string& value)
        : subscription_(std::move(subscription)), handle_(*subscription_.handle) {
        commit_.require(subscription_entry_name(subscription_.name), value);
    }

    Result<void> remove() {
        SubscriptionEntry& entry = subscription_.entry;
        const std::string& name = subscription_.name;
        // What a part of this leaves behind must be sound. Without their summary, the waits that
        // are left are put in order at the next start. The pages of a position depend on each
        // other, and go in one step.
        if (entry.pattern) entry.pattern = PatternPosition{};
        for (const NamedKind kind : {NamedKind::start, NamedKind::lapses, NamedKind::waiting,
                                     NamedKind::woken, NamedKind::rate}) {
            if (SF_TRY(handle_.entry(entry_name(kind, name))))
                commit_.erase(entry_name(kind, name));
        }
        SF_TRY(handle_.for_each_entry(
            entry_prefix(EntryKind::settled_page, entry.id),
            [&](std::string_view page, std::string_view) { commit_.erase(page); }));
        SF_TRY(erase_entries(entry_prefix(EntryKind::key_row, entry.id)));
        SF_TRY(erase_entries(pattern_pin_name(name)));
        for (const EntryKind kind : {EntryKind::claim, EntryKind::due, EntryKind::wait,
                                     EntryKind::retry_page, EntryKind::error, EntryKind::aside}) {
            SF_TRY(erase_entries(entry_prefix(kind, entry.id)));
        }
        commit_.erase(entry.pattern ? entry_name(Space::pattern, name) : pin_name(entry.key, name));
        commit_.erase(subscription_entry_name(name));
        SF_TRY(handle_.commit(commit_, Durability::durable));
        return {};
    }

private:
    Result<void> erase_entries(std::string_view prefix) {
        const std::size_t step_bytes = std::size_t{subscription_.entry.pattern ? 1U : 64U} << 19;
        return handle_.scan_entries(prefix, {},
                                    [&](std::string_view name, std::string_view) -> Result<bool> {
                                        commit_.erase(name);
                                        if (commit_.size_bytes() >= step_bytes)
                                            SF_TRY(commit_step());
                                        return true;
                                    });
    }

    Result<void> commit_step() {
        ++subscription_.entry.serial;
        const std::string name = subscription_entry_name(subscription_.name);
        const std::string value = encode(subscription_.entry);
        commit_.set(name, value);
        SF_TRY(handle_.commit(commit_, Durability::written));
        commit_.clear();
        commit_.require(name, value);
        return {};
    }

    StoredSubscription subscription_;
    Handle& handle_;
    Commit commit_{Purpose::metadata};
};

}  // namespace

Result<Unsubscribed> unsubscribe(Store& store, std::string_view subscription) {
    const SubscriptionChange change = SF_TRY(SubscriptionChange::begin(store, subscription));
    // If the subscription's owner was killed, its last commit can land after the lock is free, and
    // conflict with this change. So try a second time after a conflict.
    for (int left = change.is_running() ? 0 : 2; left > 0; --left) {
        const auto [stored, value] =
            SF_TRY(StoredSubscription::get(Access::handle(store), subscription));
        const Unsubscribed result{stored.entry.key, SF_TRY(count_lag(stored)),
                                  SF_TRY(count_waiting(stored))};
        const Result<void> removed = Remover{stored, value}.remove();
        if (removed) return result;
        if (removed.error().code != ErrorCode::conflict) return tl::unexpected(removed.error());
    }
    return change.refuse_as_running();
}

}  // namespace streamfile
