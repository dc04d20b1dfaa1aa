#pragma once

#include "engine/store/handle.hpp"
#include "runtime/persistence/entries.hpp"

// A subscription may be started at, or moved to, a time that no record has reached yet. Like a
// `Reader`, it then skips records until one reaches that time. This file stores that time.
namespace streamfile::detail {

/// The subscription skips records, from sequence `first` on, until one has a timestamp of `time` or
/// later.
struct StartTime {
    Sequence first = 1;
    Timestamp time;
};

/// Returns the start time for a place from `Handle::resolve`, or nothing if the place waits for no
/// time.
std::optional<StartTime> start_time_of(Place place);

std::string start_time_entry_name(std::string_view subscription);

/// Encodes the start time with the id and serial of `subscription`, the subscription's entry.
/// `load_start_time` ignores the value if they no longer match. Release 1.0 does not know about
/// start times, so this keeps a stale one from applying after that release has moved or run the
/// subscription.
std::string encode(const StartTime& start, const SubscriptionEntry& subscription);
/// Returns nothing if no start time is stored, or if it was stored for another id or serial than
/// those of `subscription`.
Result<std::optional<StartTime>> load_start_time(const Handle& handle,
                                                 std::string_view subscription,
                                                 const SubscriptionEntry& subscription);

}  // namespace streamfile::detail
