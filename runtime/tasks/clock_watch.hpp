#pragma once

#include "engine/io/descriptor.hpp"

namespace streamfile::detail {

/// Tells when the wall clock is set, or the machine wakes from sleep. One thread at a time.
class ClockWatch {
public:
    Result<void> open();
    /// Becomes readable at such a step. It is -1 before `open`.
    [[nodiscard]] int descriptor() const { return timer_.get(); }
    /// Makes it unreadable until the next step.
    [[nodiscard]] Result<void> rearm() const;

private:
    Descriptor timer_;
};

}  // namespace streamfile::detail
