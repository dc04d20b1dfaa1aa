#include "bindings/c/status.hpp"

#include <array>

namespace streamfile::detail::c {
namespace {

/// It has a fixed size, so that noting an error cannot fail.
thread_local std::array<char, 4096> last_error{};

constexpr sf_status status_for(ErrorCode code) {
    return static_cast<sf_status>(-1 - static_cast<int>(code));
}
static_assert(status_for(ErrorCode::invalid_argument) == SF_INVALID_ARGUMENT);
static_assert(status_for(ErrorCode::outcome_unknown) == SF_OUTCOME_UNKNOWN);

}  // namespace

sf_status note_error(sf_status status, std::string_view message) noexcept {
    last_error[message.copy(last_error.data(), last_error.size() - 1)] = '\0';
    return status;
}

sf_status note_error(const Error& error) noexcept {
    return note_error(status_for(error.code), error.message);
}

}  // namespace streamfile::detail::c

const char* sf_last_error() {
    return streamfile::detail::c::last_error.data();
}
