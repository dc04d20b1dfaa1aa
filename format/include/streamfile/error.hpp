#pragma once

/// @file
/// The types with which every call reports a failure.

#include <cstdint>
#include <exception>
#include <string>
#include <tl/expected.hpp>
#include <utility>

namespace streamfile {

/// Why a call failed. A commit that fails with any code but `outcome_unknown` was not written.
/// Later releases may add codes.
enum class ErrorCode : std::uint8_t {
    invalid_argument,   ///< A bad key, name or option.
    limit_exceeded,     ///< Exceeds one of `streamfile::limits`, or by itself fills a `max_bytes`.
    not_found,          ///< No such file, subscription or topic.
    already_exists,     ///< A file already exists at the path of a new one.
    permission_denied,  ///< Access to the file, its directory or a topic is denied.
    not_a_file,         ///< A directory, a pipe or a device.
    empty_file,         ///< A file of no bytes.
    foreign_file,       ///< Some other program's file.
    newer_format,       ///< Written by a later streamfile, in a way this one cannot read.
    read_only,          ///< A write through a handle opened read-only.
    closed,             ///< The store or app is closed, or was inherited through a fork.
    timeout,            ///< A wait ran out: for the write lock, for handlers, or for a server.
    conflict,           ///< Someone else owns, or has changed, what the call relied on.
    no_space,           ///< The disk, a quota or a `max_bytes` is full, until room is made.
    io,                 ///< Any other failure of the system.
    damaged,            ///< Stored bytes are wrong or missing.
    freed,              ///< Retention freed the records, or they were lost before a repair.
    outcome_unknown,    ///< The commit may or may not have been made.
};

/// A failure, with a code for programs and a message for people.
struct Error {
    ErrorCode code = ErrorCode::io;
    /// Says what failed, where, and what to do next. It is meant for people; programs should test
    /// `code`.
    std::string message;
};

}  // namespace streamfile

/// @cond
/// The exception that `Result::value()` throws on an error. It is specialised so that `what()`
/// returns the error's message.
template <>
class tl::bad_expected_access<streamfile::Error> : public std::exception {
public:
    explicit bad_expected_access(streamfile::Error error) : error_(std::move(error)) {}

    [[nodiscard]] const char* what() const noexcept override { return error_.message.c_str(); }

    const streamfile::Error& error() const& { return error_; }
    streamfile::Error& error() & { return error_; }
    const streamfile::Error&& error() const&& {
        return static_cast<const streamfile::Error&&>(error_);
    }
    streamfile::Error&& error() && { return std::move(error_); }

private:
    streamfile::Error error_;
};
/// @endcond

namespace streamfile {

/// Holds either a value or an `Error`. Every failure is reported this way, and the library itself
/// throws nothing but `std::bad_alloc`. Calling `value()` on an error throws
/// `tl::bad_expected_access<Error>`, whose `what()` is the error's message.
template <class T>
using Result = tl::expected<T, Error>;

/// Throws `tl::bad_expected_access<Error>` if `result` is an error. It exists because a
/// `Result<void>` has no `value()` that would throw.
inline void or_throw(const Result<void>& result) {
    if (!result) tl::expected<bool, Error>{tl::unexpect, result.error()}.value();
}

}  // namespace streamfile
