#include "bindings/python/native/calls.hpp"

#include <unistd.h>

namespace streamfile::python {
namespace {

/// This is the longest that Ctrl-C goes unheard. It is longer than a commit usually waits for its
/// turn among a hundred processes, since one that gives up loses its place in their queue.
constexpr std::chrono::milliseconds signal_patience{250};

thread_local std::stop_token entered_token;

}  // namespace

void Interrupter::enter() {
    outer_ = std::exchange(entered_token, stop_.get_token());
}

void Interrupter::leave() {
    entered_token = std::exchange(outer_, {});
}

const std::stop_token& interruption_token() {
    return entered_token;
}

bool is_needed_for_signals() {
    // A call from a callback stays on its thread, by which the library knows it for one.
    return !is_in_callback() && !is_exiting() && gettid() == getpid();
}

bool Patience::should_give_up() {
    if (entered_token.stop_possible()) return entered_token.stop_requested();
    if (has_run_out_) return true;
    const auto now = std::chrono::steady_clock::now();
    if (!waiting_since_) waiting_since_ = now;
    has_run_out_ = now - *waiting_since_ >= signal_patience && is_needed_for_signals();
    return has_run_out_;
}

}  // namespace streamfile::python
