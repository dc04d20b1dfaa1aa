#pragma once

#include "engine/store/handle.hpp"
#include "runtime/persistence/entries.hpp"

// A subscription may be started at, or moved to, a time that no record has reached yet. Like a
// `Reader`, it then skips records until one reaches that time. This file stores that time.
namespace streamfile::detail {

/// The subscription skips records, from sequence `first` on, until one has `time` or a later one.
struct StartTime {
    Sequence first = 1;
    Timestamp time;
};

/// Returns the start time for a place from `Handle::resolve`, or nothing if the place waits for no
/// time.
std::optional<StartTime> start_time_of(Place place);

std::string start_time_entry_name(std::string_view subscription);

/// The value includes the id and serial of `owner`, and is ignored once they change. So it lapses
/// if release 1.0, which does not know this entry, moves or runs the subscription.
std::string encode(const StartTime& start, const SubscriptionEntry& owner);
/// Returns nothing if no start time is stored, or if it has lapsed.
Result<std::optional<StartTime>> load_start_time(const Handle& handle,
                                                 std::string_view subscription,
                                                 const SubscriptionEntry& owner);

}  // namespace streamfile::detail
