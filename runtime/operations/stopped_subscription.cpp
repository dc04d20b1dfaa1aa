#include "runtime/operations/stopped_subscription.hpp"

#include "format/errors/assert.hpp"
#include "format/errors/try.hpp"
#include "format/file/entry.hpp"
#include "format/text/name.hpp"
#include "runtime/persistence/stored_subscription.hpp"
#include "runtime/persistence/subscription_lock.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <algorithm>

namespace streamfile::detail {
namespace {

constexpr std::size_t max_listed_names = 20;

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

/// Reads the subscription, and adds the erasure of all its entries to `commit`. The commit will
/// fail with `conflict` if the subscription changes before it lands.
Result<StoppedSubscription> take_out(Handle& handle, std::string_view name, Commit& commit) {
    const std::string value = SF_TRY(stored_value(handle, name));
    std::vector<WaitingRetry> retries;
    const auto take_page = [&](std::string_view page_name, std::span<const WaitingRetry> page) {
        retries.insert(retries.end(), page.begin(), page.end());
        commit.erase(page_name);
    };
    const SubscriptionEntry entry = SF_TRY(load_subscription(handle, name, value, take_page));
    std::ranges::sort(retries, {}, &WaitingRetry::sequence);
    commit.require(subscription_entry_name(name), value);
    commit.erase(subscription_entry_name(name));
    commit.erase(pin_name(entry.key, name));
    if (SF_TRY(handle.entry(start_time_entry_name(name))))
        commit.erase(start_time_entry_name(name));
    return StoppedSubscription{entry, std::move(retries)};
}

void put_back(StoppedSubscription& subscription, std::string_view name, Commit& commit) {
    auto& [entry, retries, start_time] = subscription;
    SF_ASSERT(std::ranges::is_sorted(retries, {}, &WaitingRetry::sequence));
    ++entry.serial;
    commit.set(subscription_entry_name(name), encode(entry));
    if (start_time) commit.set(start_time_entry_name(name), encode(*start_time, entry));
    for (std::size_t first = 0; first < retries.size(); first += retries_per_page) {
        const std::size_t count = std::min(retries_per_page, retries.size() - first);
        commit.set(retry_page_prefix(entry.id) + std::to_string(first / retries_per_page),
                   encode(std::span{retries}.subspan(first, count)));
    }
    Sequence pin = entry.settled.base();
    if (!retries.empty()) pin = std::min(pin, retries.front().sequence);
    commit.set(pin_name(entry.key, name), encode_numbers({pin}));
}

}  // namespace

Result<void> change_stopped_subscription(
    Store& store, std::string_view name,
    const std::function<Result<void>(std::optional<StoppedSubscription>&)>& change) {
    Handle& handle = Access::handle(store);
    SF_TRY(check_name("name", name, limits::subscription_name_bytes));
    SF_TRY(handle.writer());
    // Check that the subscription exists first, so that a wrong name leaves no lock file behind.
    SF_TRY(stored_value(handle, name));
    SubscriptionLock lock = SF_TRY(SubscriptionLock::open(handle.location(), name));

    const auto attempt = [&]() -> Result<void> {
        Commit commit{Purpose::metadata};
        std::optional<StoppedSubscription> subscription = SF_TRY(take_out(handle, name, commit));
        SF_TRY(change(subscription));
        if (subscription) put_back(*subscription, name, commit);
        SF_TRY(handle.commit(commit, Durability::durable));
        return {};
    };
    if (SF_TRY(lock.try_lock())) {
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
