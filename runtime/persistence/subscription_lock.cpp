#include "runtime/persistence/subscription_lock.hpp"

#include "engine/io/lock_file.hpp"
#include "engine/io/range_lock.hpp"
#include "format/bytes/checksum.hpp"
#include "format/errors/try.hpp"

#include <fcntl.h>
#include <sys/inotify.h>
#include <unistd.h>
#include <array>

namespace streamfile::detail {
namespace {

/// When the lock file is closed, the kernel sends the inotify event first and frees the lock
/// afterwards, and the closing process may be delayed in between. So after an event a standby tries
/// the lock several times, with pauses that grow up to this length.
constexpr std::chrono::seconds longest_lock_pause{20};
constexpr int lock_pause_factor = 4;

Extent byte_of(std::string_view name) {
    return one_byte_at(checksum(name) >> 2);
}

}  // namespace

Result<SubscriptionLocks> SubscriptionLocks::open(const std::filesystem::path& data_file) {
    std::error_code error;
    const std::filesystem::path location = std::filesystem::canonical(data_file, error);
    if (error) return system_failure(error.value(), "resolve", data_file);
    SubscriptionLocks locks;
    locks.path_ = lock_file_of(location);
    locks.descriptor_ = SF_TRY(open_lock_file(location));
    return locks;
}

Result<bool> SubscriptionLocks::try_lock(std::string_view name, bool is_shared) const {
    return set_range_lock(descriptor_, byte_of(name), is_shared ? F_RDLCK : F_WRLCK, path_);
}

Result<void> SubscriptionLocks::unlock(std::string_view name) const {
    SF_TRY(set_range_lock(descriptor_, byte_of(name), F_UNLCK, path_));
    // Closing a writable descriptor is what wakes the standbys. If the file is gone, they are woken
    // when this object is destroyed.
    if (Descriptor::open(path_, O_RDWR | O_NONBLOCK | O_NOCTTY) || errno == ENOENT) return {};
    return system_failure(errno, "open", path_);
}

LockProbe::LockProbe(const std::filesystem::path& data_file) {
    std::error_code error;
    const std::filesystem::path location = std::filesystem::canonical(data_file, error);
    if (error) return;
    descriptor_ = Descriptor::open(lock_file_of(location), O_RDONLY | O_NONBLOCK | O_NOCTTY);
    has_no_side_file_ = !descriptor_ && errno == ENOENT;
}

std::optional<bool> LockProbe::is_held(std::string_view name) const {
    if (has_no_side_file_) return false;
    if (!descriptor_) return std::nullopt;
    const auto found = find_range_lock(descriptor_, byte_of(name), F_WRLCK, {});
    return found ? std::optional{found->has_value()} : std::nullopt;
}

Result<void> LockWatch::open(const SubscriptionLocks& locks) {
    if (events_) return {};
    Descriptor events{inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
    if (!events || inotify_add_watch(events.get(), locks.path().c_str(), IN_CLOSE_WRITE) < 0) {
        return system_failure(errno, "watch", locks.path());
    }
    events_ = std::move(events);
    return {};
}

void LockWatch::drain(Instant now) {
    // Discard the inotify events, whose content does not matter. The descriptor does not block, so
    // the loop ends when no event is left.
    std::array<char, 1024> events{};
    while (::read(events_.get(), events.data(), events.size()) > 0) continue;
    next_turn_ = now;
    pause_ = std::chrono::milliseconds{1};
}

bool LockWatch::take_turn(Instant now) {
    if (now < next_turn_) return false;
    next_turn_ = pause_ > longest_lock_pause ? Instant::max() : now + pause_;
    pause_ *= lock_pause_factor;
    return true;
}

}  // namespace streamfile::detail
