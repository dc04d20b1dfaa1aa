#pragma once

#include "engine/io/clock.hpp"
#include "engine/threads/interruption.hpp"
#include "format/errors/try.hpp"

namespace streamfile::detail {

/// Calls `attempt`, with short pauses, until it returns true or `timeout` has passed. Returns its
/// last result. This is for waiting on a file's locks, because a blocking wait could be timed out
/// only with a signal.
template <class Attempt>
Result<bool> poll_for(Clock& clock, std::chrono::milliseconds timeout, const Attempt& attempt) {
    constexpr std::chrono::milliseconds pause{2};
    for (const Instant start = clock.now(); !SF_TRY(attempt());) {
        const Instant now = clock.now();
        if (std::chrono::floor<std::chrono::milliseconds>(now - start) >= timeout) return false;
        SF_TRY(check_interruption());
        clock.sleep_until(now + pause);
    }
    return true;
}

}  // namespace streamfile::detail
