#pragma once

/// @file
/// The macro that marks the shared library's exports, and the check for C++20.

#if __cplusplus < 202002L
#error "streamfile needs C++20: compile with -std=c++20 or later"
#endif

/// Marks what the shared library exports. All else in it is hidden.
#define STREAMFILE_API [[gnu::visibility("default")]]
