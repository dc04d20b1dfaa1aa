#pragma once

#include "bindings/python/native/errors.hpp"
#include "engine/threads/interruption.hpp"

#include <chrono>
#include <optional>
#include <stop_token>

// Calls of the library that may block. `_waiting.py` has the other half of this, and says how
// Ctrl-C gets through.
namespace streamfile::python {

/// Lets one thread interrupt the calls that another makes between `enter` and `leave`.
class Interrupter {
public:
    void interrupt() { stop_.request_stop(); }
    [[nodiscard]] bool is_interrupted() const { return stop_.stop_requested(); }
    void enter();
    void leave();

private:
    std::stop_source stop_;
    std::stop_token outer_;
};

/// The token of the `Interrupter` that this thread has entered, if it has entered one.
const std::stop_token& interruption_token();

/// Whether Python would run its signal handlers on this thread, were the call at hand to return.
bool is_needed_for_signals();

/// Decides when a call gives up waiting: when it is interrupted, or when it has kept the thread
/// that handles signals for a while. It does not need the GIL.
class Patience {
public:
    /// Whether the call gave up in order to free that thread.
    [[nodiscard]] bool has_run_out() const { return has_run_out_; }

private:
    bool should_give_up();

    std::optional<std::chrono::steady_clock::time_point> waiting_since_;
    bool has_run_out_ = false;
    detail::InterruptionScope scope_{[this] { return should_give_up(); }};
};

/// Runs `work` without the GIL, and returns its value or raises its error.
template <class Work>
auto released(const Work& work) {
    return value_or_raise(without_gil(work));
}

/// Does `released` for work that can be interrupted. On the thread that handles signals it raises
/// `LongWait` rather than wait for long, and has then written nothing.
template <class Work>
auto interruptible(const Work& work) {
    Patience patience;
    auto result = without_gil(work);
    if (!result && result.error().code == ErrorCode::timeout && patience.has_run_out())
        raise(call(from_package("_errors", "LongWait"), {}));
    return value_or_raise(std::move(result));
}

}  // namespace streamfile::python
