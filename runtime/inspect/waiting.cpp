#include "runtime/inspect/waiting.hpp"

#include "format/errors/try.hpp"

#include <array>

namespace streamfile {

std::string_view to_string(WaitReason reason) {
    constexpr std::array<std::string_view, 3> names{"retry", "postponed", "delay"};
    return names.at(static_cast<std::size_t>(reason));
}

Result<WaitingMessage> detail::describe_wait(SubscriptionEdit& edit, std::string_view key,
                                             const Wait& wait) {
    WaitingMessage message{edit.subscription().name,
                           std::string{key},
                           wait.sequence,
                           wall_time_of(wait.due, edit.waiting().clock().offset()),
                           wait.attempts,
                           wait.reason,
                           {}};
    if (wait.has_error) {
        const std::string name = entry_name(EntryKind::error, edit.entry().id, key, wait.sequence);
        message.error = SF_TRY(edit.handle().entry(name)).value_or("");
    }
    return message;
}

Result<void> list_waiting(const Store& store, std::optional<std::string_view> subscription,
                          const std::function<bool(const WaitingMessage&)>& visit) {
    using namespace detail;
    Handle& handle = Access::handle(store);
    SF_TRY(handle.refresh());
    const std::vector<StoredSubscription> all =
        subscription ? std::vector{SF_TRY(StoredSubscription::get(handle, *subscription)).first}
                     : SF_TRY(StoredSubscription::all(handle));
    bool goes_on = true;
    for (const StoredSubscription& stored : all) {
        SubscriptionEdit edit = SF_TRY(load_for_reading(stored));
        const Result<void> listed = edit.waiting().scan_all(
            {}, [&](std::string_view key, const Wait& wait) -> Result<void> {
                goes_on = visit(SF_TRY(describe_wait(edit, key, wait)));
                if (goes_on) return {};
                return fail(ErrorCode::closed, "the listing was ended");
            });
        if (!goes_on) break;
        SF_TRY(listed);
    }
    return {};
}

}  // namespace streamfile
