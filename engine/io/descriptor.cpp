#include "engine/io/descriptor.hpp"

#include "engine/threads/mutex.hpp"
#include "format/errors/try.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>
#include <atomic>
#include <new>
#include <system_error>
#include <vector>

namespace streamfile::detail {
namespace {

/// Goes up by one in the child at each `fork`, and stays as it is in the parent.
std::atomic<unsigned> fork_count{0};

/// The descriptors that a forked child closes.
struct Registry {
    /// Guards `numbers`. It is also held while a descriptor is opened or closed, and across `fork`,
    /// so that a child's `numbers` matches the descriptors that the child has inherited.
    Mutex mutex;
    std::vector<int> numbers SF_GUARDED_BY(mutex);
};

Registry& registry();

void before_fork() SF_ACQUIRES(registry().mutex) {
    registry().mutex.lock();
}

void after_fork_in_parent() SF_RELEASES(registry().mutex) {
    registry().mutex.unlock();
}

/// Runs in the child after a `fork`. The child's only thread is a copy of the one that locked the
/// registry's mutex in `before_fork`, and has the same `std::thread::id`. So that thread still
/// holds the mutex, and may unlock it.
void after_fork_in_child() SF_RELEASES(registry().mutex) {
    for (const int number : registry().numbers) ::close(number);
    registry().numbers.clear();
    ++fork_count;
    registry().mutex.unlock();
}

Registry& registry() {
    // The registry is never destroyed, because a static `Store` may close its file during exit.
    static Registry* const instance = [] {
        if (pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child) != 0) {
            throw std::bad_alloc{};
        }
        return new Registry;
    }();
    return *instance;
}

ErrorCode code_of(int number) {
    switch (number) {
        case ENOENT:
        case ENOTDIR:
            return ErrorCode::not_found;
        case EEXIST:
            return ErrorCode::already_exists;
        case EACCES:
        case EPERM:
        case EROFS:
            return ErrorCode::permission_denied;
        case EISDIR:
            return ErrorCode::not_a_file;
        case ENOSPC:
        case EDQUOT:
        case EFBIG:
            return ErrorCode::no_space;
        default:
            return ErrorCode::io;
    }
}

}  // namespace

tl::unexpected<Error> system_failure(int number, std::string_view action,
                                     const std::filesystem::path& path) {
    return fail(code_of(number), "cannot {} {}: {}", action, path.native(),
                std::generic_category().message(number));
}

Result<std::size_t> read_at(const Descriptor& file, Offset offset, std::span<char> into,
                            const std::filesystem::path& path) {
    std::size_t done = 0;
    while (done < into.size()) {
        const auto at = static_cast<off_t>(to_bytes(offset + done));
        const ssize_t size =
            uninterrupted([&] { return pread(file.get(), &into[done], into.size() - done, at); });
        if (size < 0) return system_failure(errno, "read", path);
        if (size == 0) break;
        done += static_cast<std::size_t>(size);
    }
    return done;
}

Result<void> write_at(const Descriptor& file, Offset offset, std::string_view bytes,
                      const std::filesystem::path& path) {
    for (std::size_t done = 0; done < bytes.size();) {
        const auto at = static_cast<off_t>(to_bytes(offset + done));
        const ssize_t size = uninterrupted(
            [&] { return pwrite(file.get(), &bytes[done], bytes.size() - done, at); });
        if (size <= 0) return system_failure(size < 0 ? errno : EIO, "write to", path);
        done += static_cast<std::size_t>(size);
    }
    return {};
}

void without_forks(const std::function<void()>& work) {
    const Lock lock{registry().mutex};
    work();
}

ProcessStamp::ProcessStamp() : forks_(fork_count.load(std::memory_order_relaxed)) {
    registry();
}

bool ProcessStamp::is_current() const {
    return forks_ == fork_count.load(std::memory_order_relaxed);
}

Descriptor::~Descriptor() {
    if (number_ < 0 || (closed_in_child_ && !process_.is_current())) return;
    // A failure of `close` is ignored, because whatever had to reach the disk has been synced.
    const Lock lock{registry().mutex};
    std::erase(registry().numbers, number_);
    ::close(number_);
}

Descriptor Descriptor::open(const std::filesystem::path& path, int flags, mode_t mode) {
    Descriptor opened;
    opened.closed_in_child_ = true;
    const Lock lock{registry().mutex};
    registry().numbers.reserve(registry().numbers.size() + 1);
    opened.number_ = uninterrupted([&] { return ::open(path.c_str(), flags | O_CLOEXEC, mode); });
    if (const int low = opened.number_; low >= 0 && low <= STDERR_FILENO) {
        opened.number_ = ::fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        ::close(low);
    }
    if (opened) registry().numbers.push_back(opened.number_);
    return opened;
}

}  // namespace streamfile::detail
