#include "engine/log/live_log.hpp"

#include "engine/io/held_claim.hpp"
#include "engine/io/process_bound.hpp"
#include "format/errors/try.hpp"

namespace streamfile::detail {
namespace {

/// Returns the path that `PathCheck` should check, which is normally `given` made absolute. But a
/// path such as /dev/fd/3 stops leading to the file once that descriptor is closed. For such a path
/// this returns `location`, in which all symbolic links are resolved.
Result<std::filesystem::path> path_to_check(const std::filesystem::path& given,
                                            const std::filesystem::path& location) {
    std::error_code error;
    std::filesystem::path absolute = std::filesystem::absolute(given, error);
    if (error) return system_failure(error.value(), "find", given);
    const bool names_descriptor = absolute.native().starts_with("/dev/std") ||
                                  absolute.native().starts_with("/dev/fd/") ||
                                  absolute.native().starts_with("/proc/");
    return names_descriptor ? location : absolute;
}

}  // namespace

Result<std::shared_ptr<LiveLog>> LiveLog::open(const std::filesystem::path& path,
                                               const StoreOptions& options,
                                               const Environment& environment) {
    auto log = SF_TRY(Log::open(path, options, environment));
    auto monitor = make_process_bound<Monitor>(path, options.log.get());
    const Result<std::filesystem::path> location = environment.disk->locate(path);
    // A file that never had a name, or has none any more, can still be opened through /proc. Such a
    // file has no path that could be checked or watched.
    const bool is_nameless = !location && location.error().code == ErrorCode::not_found &&
                             SF_TRY(log->file().state_of(path)) == PathState::unchanged;
    if (!is_nameless) {
        const std::filesystem::path checked = SF_TRY(path_to_check(path, location.value_or(path)));
        log->set_path_check(std::make_shared<PathCheck>(path, checked, monitor));
        log->changes()->watch_path(checked);
        if (location && *location != checked) log->changes()->watch_path(*location);
    }
    auto finder = std::make_shared<PageFinder>(environment.disk, location.value_or(path), monitor);
    log->set_page_finder(finder);
    if (environment.threads && !is_nameless) log->changes()->set_page_finder(finder);
    auto live = make_process_bound<LiveLog>(log, location.value_or(path), options, monitor, finder);
    if (log->replacement() != Replacement::none) SF_TRY(live->refresh());
    return live;
}

LiveLog::LiveLog(std::shared_ptr<Log> log, std::filesystem::path location,
                 const StoreOptions& options, std::shared_ptr<Monitor> monitor,
                 std::shared_ptr<PageFinder> finder)
    : path_(log->path()),
      location_(std::move(location)),
      header_(log->header()),
      options_(options),
      environment_(log->environment()),
      monitor_(std::move(monitor)),
      finder_(std::move(finder)),
      current_(std::move(log)) {}

Result<void> LiveLog::check_process() const {
    if (process_.is_current()) return {};
    return fail(ErrorCode::closed, "{} was opened before this process was forked; open it again",
                path_.native());
}

std::shared_ptr<Log> LiveLog::current() const {
    const Lock lock{mutex_};
    return current_;
}

Result<std::shared_ptr<Log>> LiveLog::refresh() {
    for (std::shared_ptr<Log> log = current();;) {
        SF_TRY(log->catch_up());
        auto successor = SF_TRY(successor_of(*log));
        if (!successor) return log;
        log = std::move(successor);
    }
}

Result<std::shared_ptr<Log>> LiveLog::successor_of(Log& log) {
    const Replacement replacement = log.replacement();
    if (replacement == Replacement::none) return nullptr;
    const Lock lock{mutex_};
    if (current_.get() != &log) return current_;
    if (SF_TRY(header_at(location_, disk())) == log.header()) {
        if (replacement == Replacement::done) return lost_track();
        return nullptr;
    }
    auto successor = SF_TRY(open_at_location(options_));
    // Another compaction may have replaced `successor` while it was being opened. Recovery reads no
    // frames from a replaced file, so the catalog of `successor` may be empty. Other threads must
    // not be given an empty catalog, so open the file that is at the path now.
    while (successor->replacement() == Replacement::done) {
        const FileHeader replaced = successor->header();
        successor = SF_TRY(open_at_location(options_));
        if (successor->header() == replaced) return lost_track();
    }
    SF_TRY(successor->succeed(log));
    current_ = successor;
    // The watches have only now begun to cover the successor, and have missed any earlier change to
    // it. So wake the readers that wait on them.
    successor->changes()->notify();
    return successor;
}

Result<std::shared_ptr<Log>> LiveLog::open_at_location(StoreOptions options) const {
    options.must_exist = true;
    // Only the first opening waits for a killed process. Callers of this function may hold locks.
    options.lock_timeout = {};
    Result<std::shared_ptr<Log>> log = Log::open(location_, options, environment_);
    if (log ? (*log)->header().id != header_.id : log.error().code == ErrorCode::not_found) {
        return lost_track();
    }
    return log;
}

Result<std::shared_ptr<Log>> LiveLog::open_again() const {
    return open_at_location({.read_only = true, .io_path = options_.io_path});
}

Result<std::shared_ptr<Log>> LiveLog::snapshot() const {
    for (std::optional<std::uint64_t> replaced_salt;;) {
        auto log = SF_TRY(open_again());
        auto claim = SF_TRY(HeldClaim::take(log->file(), Claim::freed_bytes, ClaimMode::shared,
                                            clock(), options_.lock_timeout));
        if (!claim) {
            return fail(ErrorCode::timeout, "another process is freeing space in {}; try again",
                        path_.native());
        }
        claim->keep();
        log->note_space_is_held();
        SF_TRY(log->catch_up());
        if (log->replacement() != Replacement::done) return log;
        if (std::exchange(replaced_salt, log->header().salt) == log->header().salt)
            return lost_track();
    }
}

tl::unexpected<Error> LiveLog::lost_track() const {
    return fail(
        ErrorCode::not_found,
        "{} no longer leads to the stream file that was opened: it was moved or deleted, or "
        "it is mounted without its directory and was compacted",
        location_.native());
}

}  // namespace streamfile::detail
