#include <streamfile/operations.hpp>

#include "engine/log/live_log.hpp"
#include "format/errors/try.hpp"
#include "runtime/operations/subscription_change.hpp"

namespace streamfile {
namespace {

Result<bool> set_paused(Store& store, std::string_view subscription, bool is_paused) {
    using namespace detail;
    // A program of release 1.0 would go on regardless.
    SF_TRY(require_format_2(*SF_TRY(SF_TRY(Access::handle(store).live())->refresh()),
                            "pausing a subscription"));
    bool is_changed = false;
    SF_TRY(SF_TRY(SubscriptionChange::begin(store, subscription))
               .step([&](SubscriptionEdit& edit) -> Result<void> {
                   is_changed = std::exchange(edit.entry().is_paused, is_paused) != is_paused;
                   if (is_changed) edit.mark_changed();
                   return {};
               }));
    return is_changed;
}

}  // namespace

Result<bool> pause(Store& store, std::string_view subscription) {
    return set_paused(store, subscription, true);
}

Result<bool> resume(Store& store, std::string_view subscription) {
    return set_paused(store, subscription, false);
}

}  // namespace streamfile
