#include "runtime/operations/subscription_change.hpp"

#include "engine/log/live_log.hpp"
#include "format/errors/try.hpp"
#include "format/text/name.hpp"

namespace streamfile::detail {

Result<SubscriptionChange> SubscriptionChange::begin(Store& store, std::string_view name) {
    Handle& handle = Access::handle(store);
    SF_TRY(check_subscription_name(name));
    SF_TRY(handle.writer());
    // Check that the subscription exists first, so that a wrong name leaves no lock file behind.
    StoredSubscription subscription = SF_TRY(StoredSubscription::get(handle, name)).first;
    // A file in memory, as under `TestApp`, has no locks. Its subscriptions count as running.
    SubscriptionLocks locks;
    bool is_running = true;
    if (SF_TRY(handle.live())->environment().disk->has_real_files()) {
        locks = SF_TRY(SubscriptionLocks::open(handle.location()));
        is_running = !SF_TRY(locks.try_lock(name));
    }
    SubscriptionChange change{std::move(subscription), std::move(locks), is_running};
    if (is_running && handle.format() == Format::one) {
        return change.refuse_as_running(
            ", or run 'ssctl upgrade', after which it may keep running");
    }
    return change;
}

tl::unexpected<Error> SubscriptionChange::refuse_as_running(std::string_view alternative) const {
    return fail(ErrorCode::conflict,
                "subscription {} of {} is running; stop the app that runs it, and any that stand "
                "by, then try again{}",
                quoted(subscription_.name), subscription_.handle->path().native(), alternative);
}

Result<void> SubscriptionChange::step(const std::function<Result<void>(SubscriptionEdit&)>& work) {
    Handle& handle = *subscription_.handle;
    const std::string& name = subscription_.name;
    const WaitClock clock{SF_TRY(handle.live())->clock()};
    const auto attempt = [&]() -> Result<bool> {
        auto [stored, value] = SF_TRY(StoredSubscription::get(handle, name));
        const auto make = [&, &subscription = stored, &entry = value]() -> Result<void> {
            SubscriptionEdit edit = SF_TRY(SubscriptionEdit::load(subscription, entry, clock));
            if (!is_repaired_) SF_TRY(edit.repair());
            SF_TRY(work(edit));
            if (!edit.is_changed()) return {};
            Commit commit{Purpose::metadata};
            const bool may_keep_running = handle.format() != Format::one;
            // This tells an app that started before an upgrade that it is still the owner.
            if (may_keep_running) edit.entry().owner = edit.entry().owner_or_writer();
            SF_TRY(edit.write(commit, false));
            if (may_keep_running) {
                commit.set(notice_name, encode_numbers({static_cast<std::uint64_t>(edit.entry().id),
                                                        edit.entry().serial}));
            }
            SF_TRY(handle.commit(commit, Durability::durable));
            return {};
        };
        const Result<void> made = make();
        if (made) return true;
        // Entries that were read before and after someone else's commit may not fit together.
        const ErrorCode code = made.error().code;
        if (code == ErrorCode::conflict || code == ErrorCode::damaged) {
            SF_TRY(handle.drain());
            if (SF_TRY(has_entry_changed(handle, name, value))) return false;
        }
        return tl::unexpected(made.error());
    };
    const Lock turn{handle.turn_mutex()};
    SF_TRY(repeat_until_current(handle, attempt));
    is_repaired_ = true;
    return {};
}

}  // namespace streamfile::detail
