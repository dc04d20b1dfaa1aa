#include "engine/threads/interruption.hpp"

#include "format/errors/try.hpp"

#include <utility>

namespace streamfile::detail {
namespace {

constexpr std::chrono::milliseconds interruption_check_interval{20};

thread_local const InterruptionScope* innermost_scope = nullptr;

}  // namespace

InterruptionScope::InterruptionScope(std::function<bool()> should_give_up)
    : should_give_up_(std::move(should_give_up)), outer_(std::exchange(innermost_scope, this)) {}

InterruptionScope::~InterruptionScope() {
    innermost_scope = outer_;
}

Result<void> check_interruption() {
    if (innermost_scope == nullptr || !innermost_scope->should_give_up_()) return {};
    return fail(ErrorCode::timeout, "the call was interrupted");
}

std::chrono::steady_clock::time_point next_interruption_check() {
    if (innermost_scope == nullptr) return std::chrono::steady_clock::time_point::max();
    return std::chrono::steady_clock::now() + interruption_check_interval;
}

}  // namespace streamfile::detail
