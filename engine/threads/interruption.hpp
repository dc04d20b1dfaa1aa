#pragma once

#include <streamfile/error.hpp>

#include <chrono>
#include <functional>

// A way to end a call that waits for another process, or that works through a whole file. Bindings
// need it for languages in which Ctrl-C is an exception.
namespace streamfile::detail {

/// While this lives, the calls that its thread makes ask `should_give_up` now and then, and fail
/// with `timeout` if it returns true. A commit that gives up was not written. An operation
/// of several commits is left as after any other failure between them.
///
/// `should_give_up` may be called under any lock, and must go on returning true once it has.
class InterruptionScope {
public:
    explicit InterruptionScope(std::function<bool()> should_give_up);
    InterruptionScope(const InterruptionScope&) = delete;
    InterruptionScope& operator=(const InterruptionScope&) = delete;
    ~InterruptionScope();

private:
    friend Result<void> check_interruption();

    std::function<bool()> should_give_up_;
    const InterruptionScope* outer_;
};

/// Fails if the thread's innermost `InterruptionScope` says to give up.
Result<void> check_interruption();

/// The time until which a wait may sleep before it calls `check_interruption`. On a thread without
/// an `InterruptionScope`, that is for ever.
std::chrono::steady_clock::time_point next_interruption_check();

}  // namespace streamfile::detail
