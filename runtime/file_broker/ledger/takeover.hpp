#pragma once

#include "runtime/file_broker/ledger/ledger.hpp"

// How an app starts to run a stored subscription, as its owner or as a member.
namespace streamfile::detail {

/// Fails if the file's subscription of this name, if any, cannot run with these settings.
Result<void> check_stored_subscription(Handle& handle, std::string_view name,
                                       const Settings& settings);

/// Returns a subscription as it is before its first commit.
Result<StoredSubscription> new_subscription(SharedFile& file, std::string_view name,
                                            const Settings& settings);

/// Opens the ledger, which fences off any earlier owner. `also` is done in the same commit. Returns
/// whether the last owner has died, or has left suspects.
Result<bool> take_over(Ledger& ledger, const Settings& settings, const Status& status,
                       const Ledger::Work& also);

}  // namespace streamfile::detail
