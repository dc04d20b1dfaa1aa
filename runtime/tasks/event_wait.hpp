#pragma once

#include <streamfile/error.hpp>

#include "engine/io/clock.hpp"
#include "engine/io/descriptor.hpp"

#include <cstdint>
#include <optional>
#include <vector>

namespace streamfile::detail {

/// Lets threads sleep until a signal, a time, or a descriptor that becomes readable. Each such
/// event wakes one thread. Thread-safe after `open`.
class EventWait {
public:
    /// Says what an event is. Numbers from `first_input` on are those that were given to `watch`.
    using Tag = std::uint64_t;
    static constexpr Tag signalled = 0;
    static constexpr Tag timer_fired = 1;
    static constexpr Tag first_input = 2;

    Result<void> open();
    [[nodiscard]] bool is_open() const { return descriptor() >= 0; }
    /// Readable while there is an event.
    [[nodiscard]] int descriptor() const { return epoll_.get(); }

    void signal() const;
    /// Replaces the time at which the timer fires.
    Result<void> set_timer(Instant due) const;
    /// Makes one event happen when the descriptor is readable. For each further event, call this
    /// again with `is_new` unset.
    Result<void> watch(int descriptor, Tag tag, bool is_new) const;

    /// Takes the events that have happened, and waits up to `timeout`, or for ever, for the first.
    Result<std::vector<Tag>> take(std::optional<std::chrono::milliseconds> timeout) const;

private:
    Descriptor epoll_;
    Descriptor signal_;
    Descriptor timer_;
};

}  // namespace streamfile::detail
