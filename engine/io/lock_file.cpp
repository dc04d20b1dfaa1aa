#include "engine/io/lock_file.hpp"

#include "engine/io/mapping.hpp"
#include "engine/io/permissions.hpp"
#include "engine/io/range_lock.hpp"
#include "format/errors/try.hpp"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <climits>

namespace streamfile::detail {
namespace {

class MappedLockFile final : public SharedMemory {
public:
    MappedLockFile(std::filesystem::path path, Descriptor descriptor, ino_t inode, Mapping mapping)
        : path_(std::move(path)),
          descriptor_(std::move(descriptor)),
          inode_(inode),
          mapping_(std::move(mapping)) {}

    [[nodiscard]] void* address() override { return mapping_.bytes().data(); }

    [[nodiscard]] bool is_current() override {
        // If the process may no longer look at the path, it could not map another file either.
        struct stat status{};
        return lstat(path_.c_str(), &status) == 0 ? status.st_ino == inode_ : errno == EACCES;
    }

    Result<bool> try_claim(std::size_t number) override {
        return set_range_lock(descriptor_, one_byte_at(number), F_WRLCK, path_);
    }

    Result<void> sleep(Word& word, std::uint32_t expected, std::uint32_t bits,
                       Instant deadline) override {
        const auto time = deadline.time_since_epoch();
        const timespec until{time / std::chrono::seconds{1},
                             (time % std::chrono::seconds{1}).count()};
        if (syscall(SYS_futex, &word, FUTEX_WAIT_BITSET, expected, &until, nullptr, bits) == 0 ||
            errno == EAGAIN || errno == ETIMEDOUT || errno == EINTR) {
            return {};
        }
        return system_failure(errno, "wait on", path_);
    }

    // A failure wakes nobody. That only delays the sleepers, which all have deadlines.
    bool wake(Word& word, std::uint32_t bits) override {
        return syscall(SYS_futex, &word, FUTEX_WAKE_BITSET, INT_MAX, nullptr, nullptr, bits) > 0;
    }

private:
    std::filesystem::path path_;
    Descriptor descriptor_;
    ino_t inode_;
    Mapping mapping_;
};

/// Whether the file can be mapped, or is empty and can be made large enough. Anything else was put
/// there by another program, and must not be written to.
bool is_usable(const struct stat& status, std::size_t size_bytes, bool creates) {
    return S_ISREG(status.st_mode) && status.st_nlink == 1 &&
           (std::cmp_greater_equal(status.st_size, size_bytes) || (creates && status.st_size == 0));
}

/// Whether this process may make the lock file hold `size_bytes`. One that may only read the data
/// file must not create it, since the writers might then be unable to open it.
bool may_create(const std::filesystem::path& location, std::size_t size_bytes) {
    rlimit limit{};
    return faccessat(AT_FDCWD, location.c_str(), W_OK, AT_EACCESS) == 0 &&
           getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur >= size_bytes;
}

}  // namespace

std::filesystem::path lock_file_of(const std::filesystem::path& location) {
    return std::filesystem::path{location} += ".lock";
}

Result<Descriptor> open_lock_file(const std::filesystem::path& location, int flags) {
    // The lock file gets the data file's permissions. So anyone who may write the data file can use
    // it, whatever the user and umask of the process that created it.
    const std::filesystem::path path = lock_file_of(location);
    Result<Descriptor> created = create_like(path, location, Likeness::as_open);
    if (created || created.error().code != ErrorCode::already_exists) return created;
    Descriptor opened = Descriptor::open(path, O_RDWR | flags);
    if (!opened) return system_failure(errno, "open", path);
    return opened;
}

Result<std::unique_ptr<SharedMemory>> map_lock_file(const std::filesystem::path& location,
                                                    std::size_t size_bytes, bool creates) {
    // The file is examined before it is opened, because closing it again would wake all standbys.
    const std::filesystem::path path = lock_file_of(location);
    struct stat status{};
    const bool exists = lstat(path.c_str(), &status) == 0;
    if (!exists && errno != ENOENT) return system_failure(errno, "examine", path);
    if (exists ? !is_usable(status, size_bytes, creates) : !creates) return nullptr;
    if (creates && !may_create(location, size_bytes)) return nullptr;
    Descriptor descriptor = SF_TRY(open_lock_file(location, O_NOFOLLOW | O_NONBLOCK | O_NOCTTY));
    if (fstat(descriptor.get(), &status) != 0) return system_failure(errno, "examine", path);
    if (!is_usable(status, size_bytes, creates) || SF_TRY(copies_on_write(descriptor, path))) {
        return nullptr;
    }
    // All space is allocated first, since a store to a hole would raise SIGBUS on a full disk. The
    // size changes only once that has worked.
    for (const int mode : {FALLOC_FL_KEEP_SIZE, 0}) {
        const auto size = static_cast<off_t>(size_bytes);
        if (uninterrupted([&] { return fallocate(descriptor.get(), mode, 0, size); }) == 0)
            continue;
        if (errno == EOPNOTSUPP) return nullptr;
        return system_failure(errno, "allocate", path);
    }
    Mapping mapping =
        SF_TRY(Mapping::for_writing(descriptor, {Offset{0}, Offset{size_bytes}}, path));
    return std::make_unique<MappedLockFile>(path, std::move(descriptor), status.st_ino,
                                            std::move(mapping));
}

}  // namespace streamfile::detail
