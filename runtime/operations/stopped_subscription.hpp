#pragma once

#include "runtime/persistence/stored_subscription.hpp"

#include <functional>

namespace streamfile::detail {

/// Takes the subscription's lock, lets `change` add to a commit, and makes that commit durable. The
/// commit fails if the subscription has changed meanwhile, and `change` may then be called a second
/// time, with the newer state. `change` must set or erase the subscription's entry.
Result<void> change_stopped_subscription(
    Store& store, std::string_view name,
    const std::function<Result<void>(StoredSubscription&, Commit&)>& change);

/// Adds the erasure of all entries whose names start with `prefix`, and returns their number.
Result<std::uint64_t> erase_entries(const Handle& handle, std::string_view prefix, Commit& commit);

}  // namespace streamfile::detail
