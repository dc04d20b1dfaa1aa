#pragma once

#include "engine/read/place.hpp"
#include "runtime/persistence/entries.hpp"
#include "runtime/persistence/start_time.hpp"

#include <set>

namespace streamfile::detail {

/// Where a subscription on a file stands: its position, its suspects and any seek that is under
/// way. It is a plain value, so that a `Ledger` can try a settlement out on a copy.
struct Standing {
    struct Seek {
        /// The sequence of the message whose handler asked for the seek.
        Sequence from = 0;
        Place to;
    };

    void settle(Sequence sequence);
    void seek(const Seek& seek);
    /// Takes back the attempt that this owner charged to a suspect, if it did. Call it when the
    /// suspect is left unsettled for a reason other than a crash, such as a shutdown.
    void refund(Sequence sequence);

    SubscriptionEntry entry;
    std::optional<StartTime> start_time;
    Sequence suspect_until = 0;
    std::set<Sequence> charged_by_this_owner;
    /// The target of a seek that is under way. Nothing more is read until the seek has ended, so
    /// any message that is settled in the meantime was read before the seek.
    std::optional<Sequence> seeking;
};

}  // namespace streamfile::detail
