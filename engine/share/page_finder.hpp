#pragma once

#include "engine/diagnostics/monitor.hpp"
#include "engine/io/disk.hpp"
#include "engine/share/registration.hpp"

namespace streamfile::detail {

/// Finds the `SharedPage` of a handle's file. A file has none until processes get in each other's
/// way, and gets another if its lock file is deleted. A handle works without one, so a failure is
/// only logged. Thread-safe.
class PageFinder {
public:
    PageFinder(std::shared_ptr<Disk> disk, std::filesystem::path location,
               std::shared_ptr<Monitor> monitor)
        : disk_(std::move(disk)), location_(std::move(location)), monitor_(std::move(monitor)) {}

    /// The page that was last found, or null. This makes no system call.
    [[nodiscard]] std::shared_ptr<SharedPage> known() const;
    /// Returns the page that the file has now, or null. With `creates`, it makes one if it can.
    std::shared_ptr<SharedPage> find(bool creates);
    /// Makes a registration on the page, which it creates if need be. Returns null if it cannot.
    std::unique_ptr<Registration> register_follower();

private:
    /// Does `find`, but maps the page anew, so that the result has claimed no number yet.
    std::shared_ptr<SharedPage> map(bool creates);
    void warn(const Error& error);

    const std::shared_ptr<Disk> disk_;
    const std::filesystem::path location_;
    const std::shared_ptr<Monitor> monitor_;
    std::atomic<bool> has_warned_{false};

    mutable Mutex mutex_;
    std::shared_ptr<SharedPage> known_ SF_GUARDED_BY(mutex_);
};

}  // namespace streamfile::detail
