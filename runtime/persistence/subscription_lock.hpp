#pragma once

#include "engine/io/clock.hpp"
#include "engine/io/descriptor.hpp"

#include <filesystem>
#include <optional>
#include <string_view>

namespace streamfile::detail {

/// The right to run, move or remove one subscription of a file: a lock on one byte of `FILE.lock`,
/// which the kernel frees when its holder dies. Destroying this gives it up.
class SubscriptionLock {
public:
    /// Creates the side file if need be. Does not take the lock.
    static Result<SubscriptionLock> open(const std::filesystem::path& data_file,
                                         std::string_view name);

    /// False if anyone else has it, in this process or another.
    Result<bool> try_lock();
    [[nodiscard]] const std::filesystem::path& path() const { return path_; }

private:
    std::filesystem::path path_;
    Descriptor descriptor_;
    off_t byte_ = 0;
};

/// Asks who holds the locks, and needs only read permission. It wakes nobody who stands by.
class LockProbe {
public:
    explicit LockProbe(const std::filesystem::path& data_file);

    /// Empty where the side file cannot be read.
    [[nodiscard]] std::optional<bool> is_held(std::string_view name) const;

private:
    Descriptor descriptor_;
    bool has_no_side_file_ = false;
};

/// Tells those who stand by when it is worth trying a lock again, with no polling in between.
/// One thread at a time.
class LockWatch {
public:
    /// Open it, and only then make the attempt whose failure is to be waited out.
    Result<void> open(const SubscriptionLock& lock);
    /// Readable when any holder may have let go. -1 before `open`.
    [[nodiscard]] int descriptor() const { return events_.get(); }
    void drain(Instant now);

    /// Whether to try the locks now.
    bool take_turn(Instant now);
    [[nodiscard]] Instant next_turn() const { return next_turn_; }

private:
    Descriptor events_;
    Instant next_turn_ = Instant::max();
    std::chrono::milliseconds pause_{0};
};

}  // namespace streamfile::detail
