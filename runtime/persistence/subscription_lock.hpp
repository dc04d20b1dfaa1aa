#pragma once

#include "engine/io/clock.hpp"
#include "engine/io/descriptor.hpp"
#include "format/bytes/offset.hpp"

#include <filesystem>
#include <optional>
#include <string_view>

namespace streamfile::detail {

/// The right to run, move or remove one subscription of a file: a lock on one byte of `FILE.lock`,
/// which the kernel frees when its holder dies. Destroying this gives it up.
class SubscriptionLock {
public:
    /// Opens `FILE.lock`, and creates it if need be. Does not take the lock.
    static Result<SubscriptionLock> open(const std::filesystem::path& data_file,
                                         std::string_view name);

    /// Takes the lock without waiting. Returns false if anyone else holds it, in this process or
    /// another.
    Result<bool> try_lock();
    [[nodiscard]] const std::filesystem::path& path() const { return path_; }

private:
    std::filesystem::path path_;
    Descriptor descriptor_;
    Extent byte_;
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
    /// Starts to watch the lock file, unless it is already being watched. The watch need not be
    /// open before `try_lock` is called. A lock that is released between a failed `try_lock` and
    /// this call is not missed, because `take_turn` returns true at once for a new watch.
    Result<void> open(const SubscriptionLock& lock);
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
