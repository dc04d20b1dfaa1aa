#pragma once

#include "engine/io/descriptor.hpp"
#include "engine/log/log.hpp"
#include "format/errors/try.hpp"

namespace streamfile::detail {

/// Follows a path from one physical file, or `Log`, to the next as compaction replaces them.
/// Thread-safe.
class LiveLog {
public:
    static Result<std::shared_ptr<LiveLog>> open(const std::filesystem::path& path,
                                                 const StoreOptions& options,
                                                 const Environment& environment);

    LiveLog(std::shared_ptr<Log> log, std::filesystem::path location, const StoreOptions& options,
            std::shared_ptr<Monitor> monitor, std::shared_ptr<PageFinder> finder);

    /// `path` is the path as the user gave it, for messages. `location` is the same path with all
    /// symbolic links resolved.
    [[nodiscard]] const std::filesystem::path& path() const { return path_; }
    [[nodiscard]] const std::filesystem::path& location() const { return location_; }
    /// The header of the file that was first opened. Its successors have the same id.
    [[nodiscard]] const FileHeader& header() const { return header_; }
    [[nodiscard]] const StoreOptions& options() const { return options_; }
    [[nodiscard]] const Environment& environment() const { return environment_; }
    [[nodiscard]] Clock& clock() const { return *environment_.clock; }
    [[nodiscard]] Disk& disk() const { return *environment_.disk; }
    [[nodiscard]] Monitor& monitor() const { return *monitor_; }
    [[nodiscard]] PageFinder& page_finder() const { return *finder_; }
    /// Fails with `closed` in a forked child. The child must not use anything else of this object.
    [[nodiscard]] Result<void> check_process() const;
    [[nodiscard]] bool is_in_own_process() const { return process_.is_current(); }

    /// The newest log that this handle has opened.
    [[nodiscard]] std::shared_ptr<Log> current() const;
    /// Reads what other handles have written, moving on to a successor if there is one.
    Result<std::shared_ptr<Log>> refresh();
    /// Returns the `Result` of `work(log)` for the current log. If that fails and compaction has
    /// replaced the log, whose pages may then be gone, it does the work again on the successor.
    template <class Work>
    auto with_current(const Work& work) -> decltype(work(std::declval<Log&>())) {
        for (std::shared_ptr<Log> log = current();; log = SF_TRY(refresh())) {
            auto result = work(*log);
            if (result || log->replacement() != Replacement::done) return result;
        }
    }
    /// Returns the log that has taken the place of `log` through compaction, or null if none has.
    Result<std::shared_ptr<Log>> successor_of(Log& log);

    /// Opens a separate read-only log, which changes only when the caller catches it up. It holds
    /// `Claim::freed_bytes` while it lives, so no handle punches holes in its file, or truncates
    /// the file after compaction has replaced it.
    [[nodiscard]] Result<std::shared_ptr<Log>> snapshot() const;
    /// Opens a separate read-only log of the file that is now at the path. It takes no claim, so
    /// other handles may punch holes in the file or truncate it while the log is in use.
    [[nodiscard]] Result<std::shared_ptr<Log>> open_again() const;

private:
    [[nodiscard]] Result<std::shared_ptr<Log>> open_at_location(StoreOptions options) const;
    [[nodiscard]] tl::unexpected<Error> lost_track() const;

    // These fields are constant after construction, so they need no lock.
    std::filesystem::path path_;
    std::filesystem::path location_;
    FileHeader header_;
    StoreOptions options_;
    Environment environment_;
    std::shared_ptr<Monitor> monitor_;
    std::shared_ptr<PageFinder> finder_;
    ProcessStamp process_;

    /// Guards `current_`. It stays locked while a successor is opened, so that only one thread
    /// opens the successor.
    mutable Mutex mutex_;
    std::shared_ptr<Log> current_ SF_GUARDED_BY(mutex_);
};

}  // namespace streamfile::detail
