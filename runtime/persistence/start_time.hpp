#pragma once

#include "engine/store/handle.hpp"
#include "runtime/persistence/entries.hpp"

// A subscription may be started at, or moved to, a time that no record has reached yet. Like a
// `Reader`, it then skips records until one reaches that time. The functions here store that start
// time in an entry, and load it.
namespace streamfile::detail {

/// The subscription skips records, from sequence `first` on, until one has a timestamp of `time` or
/// later.
struct StartTime {
    Sequence first = 1;
    Timestamp time;
};

/// Returns the start time for a place that `Handle::resolve` returned, or nothing if the place is
/// only a sequence, with no time still to be reached.
std::optional<StartTime> start_time_of(Place place);

std::string start_time_entry_name(std::string_view subscription);

/// Encodes the start time together with `entry.id` and `entry.serial`, so that `load_start_time`
/// can tell if it is stale. The reason is streamfile 1.0, which does not know about start times:
/// when it moves or runs a subscription, it raises `entry.serial` but leaves the old start time in
/// the file.
std::string encode(const StartTime& start, const SubscriptionEntry& entry);
/// Loads a subscription's start time. Returns nothing if none is stored, or if it was stored with
/// an id or a serial that differs from the one in the subscription's entry.
Result<std::optional<StartTime>> load_start_time(const Handle& handle,
                                                 std::string_view subscription,
                                                 const SubscriptionEntry& entry);

}  // namespace streamfile::detail
