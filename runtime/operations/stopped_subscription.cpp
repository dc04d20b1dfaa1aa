#include "runtime/operations/stopped_subscription.hpp"

#include "engine/log/live_scan.hpp"
#include "format/errors/try.hpp"
#include "format/text/name.hpp"
#include "runtime/persistence/subscription_lock.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace streamfile::detail {
namespace {

constexpr std::size_t max_listed_names = 20;
constexpr std::size_t step_bytes = std::size_t{512} << 10;

Result<std::string> stored_value(Handle& handle, std::string_view name) {
    SF_TRY(handle.refresh());
    if (auto value = SF_TRY(handle.entry(subscription_entry_name(name)))) return *std::move(value);

    const std::string prefix = subscription_entry_name();
    std::vector<std::string> names;
    SF_TRY(handle.for_each_entry(prefix, [&](std::string_view entry, std::string_view /*value*/) {
        if (names.size() < max_listed_names) {
            names.push_back(quoted(entry.substr(prefix.size())));
        } else if (names.size() == max_listed_names) {
            names.emplace_back("and more");
        }
    }));
    return fail(ErrorCode::not_found, "{} has no subscription {}; it has {}",
                handle.path().native(), quoted(name),
                names.empty() ? "none" : fmt::to_string(fmt::join(names, ", ")));
}

}  // namespace

Result<void> SubscriptionChange::allow_step() {
    SubscriptionEntry& entry = subscription.entry;
    if (!entry.pattern || commit.size_bytes() < step_bytes) return {};
    // The step may unsettle records anywhere in the file, so the search for them has to start over.
    entry.pattern->place = {};
    ++entry.serial;
    const std::string name = subscription_entry_name(subscription.name);
    const std::string value = encode(entry);
    commit.set(name, value);
    SF_TRY(subscription.handle->commit(commit, Durability::written));
    commit.clear();
    commit.require(name, value);
    return {};
}

Result<void> SubscriptionChange::erase_entries(std::string_view prefix) {
    for (LiveScan<EntryScan> scan{SF_TRY(subscription.handle->live()), prefix};
         const OwnedEntry* entry = SF_TRY(scan.next());) {
        commit.erase(entry->name);
        SF_TRY(allow_step());
    }
    return {};
}

Result<void> change_stopped_subscription(
    Store& store, std::string_view name,
    const std::function<Result<void>(SubscriptionChange&)>& make) {
    Handle& handle = Access::handle(store);
    SF_TRY(check_subscription_name(name));
    SF_TRY(handle.writer());
    // Check that the subscription exists first, so that a wrong name leaves no lock file behind.
    SF_TRY(stored_value(handle, name));
    const SubscriptionLocks locks = SF_TRY(SubscriptionLocks::open(handle.location()));

    const auto attempt = [&]() -> Result<void> {
        const std::string value = SF_TRY(stored_value(handle, name));
        SubscriptionChange change{SF_TRY(StoredSubscription::decode(handle, name, value))};
        change.commit.require(subscription_entry_name(name), value);
        SF_TRY(make(change));
        SF_TRY(handle.commit(change.commit, Durability::durable));
        return {};
    };
    if (SF_TRY(locks.try_lock(name))) {
        // If the subscription's owner was killed, its last commit can land after the lock is free,
        // and conflict with this change. So try a second time after a conflict.
        for (int left = 2; left > 0; --left) {
            Result<void> changed = attempt();
            if (changed || changed.error().code != ErrorCode::conflict) return changed;
        }
    }
    return fail(ErrorCode::conflict,
                "subscription {} of {} is running; stop the app that runs it, and any that stand "
                "by, then try again",
                quoted(name), handle.path().native());
}

}  // namespace streamfile::detail
