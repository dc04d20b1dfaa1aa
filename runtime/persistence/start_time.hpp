#pragma once

#include "engine/store/handle.hpp"
#include "runtime/persistence/entries.hpp"

// A subscription that was started at, or moved to, a time which no record had reached. It passes
// over the records that come before that time, as a `Reader` does.
namespace streamfile::detail {

/// Holds until a record from sequence `first` on has `time` or a later one.
struct StartTime {
    Sequence first = 1;
    Timestamp time;
};

/// Nothing unless `Handle::resolve` has left a time in the place.
std::optional<StartTime> start_time_of(Place place);

std::string start_time_entry_name(std::string_view subscription);

/// The value holds only beside this very state of the subscription. So it lapses when release 1.0,
/// which does not know the entry, moves or runs the subscription.
std::string encode(const StartTime& start, const SubscriptionEntry& owner);
Result<std::optional<StartTime>> load_start_time(const Handle& handle,
                                                 std::string_view subscription,
                                                 const SubscriptionEntry& owner);

}  // namespace streamfile::detail
