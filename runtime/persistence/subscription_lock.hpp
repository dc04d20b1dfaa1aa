#pragma once

#include "engine/io/clock.hpp"
#include "engine/io/descriptor.hpp"

#include <filesystem>
#include <optional>
#include <string_view>

namespace streamfile::detail {

/// The rights to run, move or remove the subscriptions of a file. Each is a lock on one byte of
/// `FILE.lock`, which the kernel frees when its holder dies. Destroying this gives them all up.
/// Thread-safe.
class SubscriptionLocks {
public:
    /// Opens `FILE.lock`, and creates it if need be. Takes no lock.
    static Result<SubscriptionLocks> open(const std::filesystem::path& data_file);

    /// Takes a lock without waiting. Returns false if another object holds it, in this process or
    /// another. Several objects may hold a lock together if each asks with `is_shared`.
    [[nodiscard]] Result<bool> try_lock(std::string_view name, bool is_shared = false) const;
    /// Gives a lock up, and wakes those who stand by.
    [[nodiscard]] Result<void> unlock(std::string_view name) const;
    [[nodiscard]] const std::filesystem::path& path() const { return path_; }

private:
    std::filesystem::path path_;
    Descriptor descriptor_;
};

/// Finds out whether subscriptions are locked. It opens the lock file read-only, so it needs only
/// read permission. That also avoids waking the standbys, which try their locks whenever a writable
/// descriptor of the lock file is closed.
class LockProbe {
public:
    explicit LockProbe(const std::filesystem::path& data_file);

    /// Returns nothing if the lock file cannot be read.
    [[nodiscard]] std::optional<bool> is_held(std::string_view name) const;

private:
    Descriptor descriptor_;
    bool has_no_side_file_ = false;
};

/// Tells standbys when it is worth trying their locks again, so that they need not poll. It watches
/// for any process closing a writable descriptor of the lock file. One thread at a time.
class LockWatch {
public:
    /// Starts to watch the lock file, unless it is already being watched. Call `drain` afterwards:
    /// a lock may have been released since a `try_lock` failed.
    Result<void> open(const SubscriptionLocks& locks);
    /// Becomes readable when any holder may have released its lock. It is -1 before `open`.
    [[nodiscard]] int descriptor() const { return events_.get(); }
    /// Reads all pending events from `descriptor()`, and starts a new series of tries at the locks.
    /// The first is due at `now`, and the others follow after growing pauses.
    void drain(Instant now);

    /// Returns whether a try at the locks is due, and if so schedules the next.
    bool take_turn(Instant now);
    [[nodiscard]] Instant next_turn() const { return next_turn_; }

private:
    Descriptor events_;
    Instant next_turn_ = Instant::max();
    std::chrono::milliseconds pause_{0};
};

}  // namespace streamfile::detail
