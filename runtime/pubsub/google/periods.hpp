#pragma once

#include <chrono>

namespace streamfile::detail::pubsub {

/// How often a pull does its periodic work. Only tests change these.
struct Periods {
    /// How often an empty request is sent to keep an idle stream open. Google's own clients use the
    /// same period.
    std::chrono::milliseconds heartbeat{30'000};
    /// How often leases that are due are extended, and answers that failed are sent again.
    std::chrono::milliseconds lease_check{1000};
};

}  // namespace streamfile::detail::pubsub
