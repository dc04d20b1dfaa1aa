#pragma once

#include "runtime/tasks/control.hpp"
#include "runtime/tasks/scheduler.hpp"

#include <array>
#include <csignal>

namespace streamfile::detail {

/// Catches SIGINT and SIGTERM for as long as it lives, and then puts the old handlers back.
class StopSignals {
public:
    StopSignals() = default;
    StopSignals(const StopSignals&) = delete;
    StopSignals& operator=(const StopSignals&) = delete;
    ~StopSignals();

    /// Installs the signal handlers. The scheduler, which must be open, gets a task that turns a
    /// signal into a request to stop.
    Result<void> install(Scheduler& scheduler, std::shared_ptr<Control> control);

private:
    static constexpr std::array numbers{SIGINT, SIGTERM};

    std::array<struct sigaction, numbers.size()> previous_{};
    std::size_t installed_ = 0;
};

}  // namespace streamfile::detail
