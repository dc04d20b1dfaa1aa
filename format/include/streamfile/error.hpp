#pragma once

#include <cstdint>
#include <string>
#include <tl/expected.hpp>

namespace streamfile {

/// Why a call failed. A commit that fails with any code but `outcome_unknown` was not written.
enum class ErrorCode : std::uint8_t {
    invalid_argument,   ///< A bad key, name or option.
    limit_exceeded,     ///< Past one of `streamfile::limits`.
    not_found,          ///< No such file, or no such subscription.
    already_exists,     ///< The path of a new file is taken.
    permission_denied,  ///< The file or its directory may not be read or written.
    not_a_file,         ///< A directory, a pipe or a device.
    empty_file,         ///< A file of no bytes.
    foreign_file,       ///< Some other program's file.
    newer_format,       ///< Written by a later streamfile, in a way this one cannot read.
    read_only,          ///< A write through a handle opened read-only.
    closed,             ///< The handle was closed, or belongs to the parent of this process.
    timeout,            ///< Another process kept the write lock past the deadline.
    conflict,           ///< Someone else owns, or has changed, what the call relied on.
    no_space,           ///< The disk or a quota is full. Appends resume when there is room.
    io,                 ///< Any other failure of the system.
    damaged,            ///< Stored bytes are wrong or missing.
    freed,              ///< Retention removed records before they were read.
    outcome_unknown,    ///< The commit may or may not be in the file.
};

struct Error {
    ErrorCode code = ErrorCode::io;
    /// What failed, where, and what to do next. For people; match on `code`.
    std::string message;
};

template <class T>
using Result = tl::expected<T, Error>;

}  // namespace streamfile
