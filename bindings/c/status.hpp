#pragma once

#include <streamfile/streamfile.h>
#include <streamfile/error.hpp>

#include <exception>
#include <new>
#include <string_view>

// Turns results and exceptions into statuses.
namespace streamfile::detail::c {

/// Keeps `message` for `sf_last_error`, and returns `status`.
[[gnu::cold]] sf_status note_error(sf_status status, std::string_view message) noexcept;
[[gnu::cold]] sf_status note_error(const Error& error) noexcept;

/// Runs the body of a function of the C interface. `work` returns a `Result<void>`, or a
/// `Result<sf_status>` if it can succeed in several ways.
template <class Work>
sf_status status_of(const Work& work) noexcept {
    try {
        const auto result = work();
        if (!result) [[unlikely]]
            return note_error(result.error());
        if constexpr (std::is_void_v<typename decltype(result)::value_type>) {
            return SF_OK;
        } else {
            return *result;
        }
    } catch (const std::bad_alloc&) {
        return note_error(SF_NO_MEMORY, "memory has run out");
    } catch (const std::exception& exception) {
        return note_error(SF_IO, exception.what());
    }
}

}  // namespace streamfile::detail::c
