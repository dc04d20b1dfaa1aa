#pragma once

#include <streamfile/store.hpp>

namespace streamfile::detail {

/// Moves aside the waiting messages of all subscriptions that alone keep retention from freeing
/// other records. A subscription does that itself, but only while it runs. Returns whether it has
/// moved any.
Result<bool> move_all_waits_aside(Store& store);

}  // namespace streamfile::detail
