#pragma once

#include "engine/store/handle.hpp"

#include <set>

namespace streamfile::detail {

/// The file's value lock, held for a handler whose values others keep changing. While it is held,
/// no other commit of any process changes those values. It is an entry with a lifetime, so a holder
/// that dies or hangs stops nobody for long. A file has only one, so holders cannot deadlock.
///
/// The lock only makes sure of progress. It is the requirements of a commit that keep values right.
class ValueLock {
public:
    /// Locks all values whose names start with one of `prefixes`. Returns nothing if someone else
    /// holds the lock.
    static Result<std::optional<ValueLock>> try_take(Handle& handle,
                                                     const std::set<std::string>& prefixes,
                                                     std::chrono::nanoseconds lifetime);

    /// Lets `commit` change the locked values. It then fails if the lock has expired.
    void admit(Commit& commit) const;
    /// Does nothing if the lock has expired.
    Result<void> release(Handle& handle) const;

private:
    explicit ValueLock(std::string locked_names) : locked_names_(std::move(locked_names)) {}

    std::string locked_names_;
};

}  // namespace streamfile::detail
