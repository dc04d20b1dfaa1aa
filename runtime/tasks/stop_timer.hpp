#pragma once

#include <streamfile/error.hpp>

#include "engine/io/clock.hpp"
#include "engine/threads/mutex.hpp"

#include <optional>
#include <stop_token>
#include <thread>

namespace streamfile::detail {

/// Signals a stop token after some real time, from a thread of its own. An app without a pool needs
/// this for a `timeout`, since its only thread is then in the handler. For the same reason it holds
/// only one token at a time. Thread-safe.
class StopTimer {
public:
    StopTimer() = default;
    StopTimer(const StopTimer&) = delete;
    StopTimer& operator=(const StopTimer&) = delete;
    ~StopTimer();

    /// Starts the thread, unless it is running.
    Result<void> start();
    void set(std::stop_source stop, std::chrono::nanoseconds delay);
    /// Cancels the timer, and returns whether it has gone off.
    bool clear();

private:
    void run();

    Mutex mutex_;
    Condition changed_;
    std::optional<std::stop_source> stop_ SF_GUARDED_BY(mutex_);
    Instant due_ SF_GUARDED_BY(mutex_) = Instant::max();
    /// When the thread will next look, unless it is notified.
    Instant next_look_ SF_GUARDED_BY(mutex_) = Instant::max();
    bool is_ending_ SF_GUARDED_BY(mutex_) = false;
    std::thread thread_;
};

}  // namespace streamfile::detail
