#include "engine/io/system_file.hpp"

#include "engine/io/fork_exclusion.hpp"
#include "engine/io/freeing.hpp"
#include "engine/io/mapping.hpp"
#include "engine/io/ring.hpp"
#include "engine/io/system_watch.hpp"
#include "format/bytes/bytes.hpp"
#include "format/errors/assert.hpp"
#include "format/errors/try.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

namespace streamfile::detail {
namespace {

off_t to_off(Offset offset) {
    return static_cast<off_t>(to_bytes(offset));
}

dev_t device_of(const struct statx& status) {
    return makedev(status.stx_dev_major, status.stx_dev_minor);
}

/// Clips the extent to RLIMIT_FSIZE. Allocating space past that limit would raise SIGXFSZ long
/// before any record reached it.
Extent within_size_limit(Extent extent) {
    rlimit limit{};
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0) return extent;
    return {extent.begin, std::clamp(Offset{limit.rlim_cur}, extent.begin, extent.end)};
}

class SystemStretch final : public MappedStretch, public HeldStretch {
public:
    SystemStretch(Mapping mapping, Offset begin) : mapping_(std::move(mapping)), begin_(begin) {}

    void store(Offset offset, std::string_view bytes) override {
        const std::span<char> place = mapping_.bytes().subspan(offset - begin_, bytes.size());
        copy_bytes(bytes.substr(1), &place[1]);
        __atomic_store_n(place.data(), bytes.front(), __ATOMIC_RELEASE);
    }

    std::string_view bytes(Extent extent) override {
        return {&mapping_.bytes()[extent.begin - begin_], extent.size()};
    }

private:
    Mapping mapping_;
    Offset begin_;
};

}  // namespace

SystemFile::SystemFile(std::filesystem::path path, Descriptor buffered, Descriptor direct,
                       IoPath io_path)
    : path_(std::move(path)),
      buffered_(std::move(buffered)),
      direct_(std::move(direct)),
      io_path_(io_path) {}

Result<std::size_t> SystemFile::read(Offset offset, std::span<char> into, ReadFrom from) {
    if (from == ReadFrom::device) return read_device(offset, into);
    if (from == ReadFrom::cache) {
        // An error from `preadv2` counts as a cache miss. If it is a real I/O error, the caller
        // meets it again when it reads the missing bytes without `ReadFrom::cache`.
        const iovec part{into.data(), into.size()};
        const ssize_t size = preadv2(buffered_.get(), &part, 1, to_off(offset), RWF_NOWAIT);
        if (size >= 0 || errno != EOPNOTSUPP) return std::max<ssize_t>(size, 0);
    }
    return read_at(buffered_, offset, into, path_);
}

Result<std::size_t> SystemFile::read_device(Offset offset, std::span<char> into) {
    const Extent pages{page_floor(offset), page_ceiling(offset + into.size())};
    // Dropping the cached pages keeps later reads from seeing bytes that differ from the device's.
    // It is only advice, so a failure is ignored.
    posix_fadvise(buffered_.get(), to_off(pages.begin), static_cast<off_t>(pages.size()),
                  POSIX_FADV_DONTNEED);
    if (!direct_) return read(offset, into, ReadFrom::anywhere);

    Buffer buffer;
    char* const aligned = buffer.place(pages.begin, pages.size());
    const ForkExclusion exclusion{{aligned, pages.size()}};
    const ssize_t size = uninterrupted(
        [&] { return pread(direct_.get(), aligned, pages.size(), to_off(pages.begin)); });
    // EINVAL means that the device's blocks are larger than a page, so this direct read was
    // misaligned. All the bytes then come from the buffered read at the end of this function.
    if (size < 0 && errno != EINVAL) return system_failure(errno, "read", path_);
    const std::size_t lead = offset - pages.begin;
    const auto read_bytes = static_cast<std::size_t>(std::max<ssize_t>(size, 0));
    const std::size_t done = std::min(std::max(read_bytes, lead) - lead, into.size());
    std::copy_n(aligned + lead, done, into.data());
    return done + SF_TRY(read(offset + done, into.subspan(done), ReadFrom::anywhere));
}

Result<void> SystemFile::write(Offset offset, std::string_view bytes) {
    return write_at(buffered_, offset, bytes, path_);
}

Result<void> SystemFile::sync() {
    if (uninterrupted([&] { return fdatasync(buffered_.get()); }) != 0) {
        return system_failure(errno, "sync", path_);
    }
    return {};
}

void SystemFile::write_behind(Extent extent) {
    posix_fadvise(buffered_.get(), to_off(extent.begin), static_cast<off_t>(extent.size()),
                  POSIX_FADV_DONTNEED);
}

Result<FileSize> SystemFile::size() {
    // `statx` is used instead of `fstat` to avoid asking for the file's timestamps. Once they have
    // been asked for, the kernel must update the inode at the next write, which slows that write
    // down.
    struct statx status{};
    if (statx(buffered_.get(), "", AT_EMPTY_PATH, STATX_SIZE | STATX_BLOCKS, &status) != 0) {
        return system_failure(errno, "examine", path_);
    }
    return FileSize{Offset{status.stx_size}, status.stx_blocks * 512};
}

Result<Offset> SystemFile::truncate(Offset end) {
    // The lock keeps readers from mapping what is about to go. They never map the header, whose
    // first bytes serve as other locks.
    Extent rest{std::max(end, first_frame_offset), Offset{max_number}};
    while (rest.begin < rest.end && !SF_TRY(set_range_lock(buffered_, rest, F_WRLCK, path_))) {
        if (const auto held = SF_TRY(find_range_lock(buffered_, rest, F_WRLCK, path_))) {
            rest.begin = held->end;
            // A reader locks a stretch before it finds out whether the file reaches that far.
            end = std::max(end, std::min(held->end, SF_TRY(size()).end));
        }
    }
    const int failure =
        uninterrupted([&] { return ftruncate(buffered_.get(), to_off(end)); }) == 0 ? 0 : errno;
    if (rest.begin < rest.end) SF_TRY(set_range_lock(buffered_, rest, F_UNLCK, path_));
    if (failure != 0) return system_failure(failure, "cut", path_);
    return end;
}

int SystemFile::fallocate(int mode, Extent extent) {
    if (extent.size() == 0) return 0;
    const int status = uninterrupted([&] {
        return ::fallocate(buffered_.get(), mode, to_off(extent.begin),
                           static_cast<off_t>(extent.size()));
    });
    return status == 0 ? 0 : errno;
}

void SystemFile::allocate(Extent extent) {
    // A failure is ignored. If the disk is full, the write that follows reports it.
    fallocate(0, within_size_limit(extent));
}

Result<void> SystemFile::reserve(Extent extent) {
    const int failure = fallocate(FALLOC_FL_KEEP_SIZE, within_size_limit(extent));
    if (failure == ENOSPC || failure == EDQUOT) return system_failure(failure, "write to", path_);
    return {};
}

Result<std::unique_ptr<MappedStretch>> SystemFile::map(Extent extent, Offset unused) {
    // With larger pages, a unit of the page cache could reach outside the extent. Any failure to
    // allocate or map is left for the plain write that follows to meet, and report.
    if (sysconf(_SC_PAGESIZE) != page_bytes || within_size_limit(extent).end < extent.end ||
        SF_TRY(copies_on_write(buffered_, path_)) || fallocate(0, extent) != 0) {
        return nullptr;
    }
    // A large write makes the page cache use large units, which are several times cheaper to map
    // and to sync than the single pages that a fault may bring in.
    if (!write_zeros(*this, {unused, extent.end})) return nullptr;
    Result<Mapping> mapping = Mapping::for_writing(buffered_, extent, path_);
    if (!mapping || !mapping->populate()) return nullptr;
    return std::make_unique<SystemStretch>(*std::move(mapping), extent.begin);
}

std::unique_ptr<HeldStretch> SystemFile::hold(Extent extent) {
    SF_ASSERT(page_floor(extent.begin) == extent.begin && extent.begin >= first_frame_offset);
    // The file is opened again, so that the lock lasts as long as the mapping, and holds off this
    // handle too. Whoever frees space first takes the claim, and then looks for such locks. So at
    // least one of the two sees the other.
    const std::string path = path_of(buffered_.get());
    const Descriptor own = Descriptor::open(path, O_RDONLY);
    if (!own || !set_range_lock(own, extent, F_RDLCK, path_).value_or(false) ||
        find_range_lock(own, place_of(LockByte::freed_bytes), F_RDLCK, path_).value_or(extent) ||
        size().value_or(FileSize{}).end < extent.end) {
        return nullptr;
    }
    Result<Mapping> mapping = Mapping::for_reading(own, extent, path_);
    // On tmpfs, a load from a hole takes space, and raises SIGBUS if there is none. No page that is
    // cached is such a hole. Populating rules the signal out too, but slows a scan by a sixth.
    if (!mapping || !mapping->is_cached() ||
        (faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0 &&
         !mapping->populate_for_reading())) {
        return nullptr;
    }
    return std::make_unique<SystemStretch>(*std::move(mapping), extent.begin);
}

Result<std::optional<Extent>> SystemFile::find_held(Extent extent) {
    return find_range_lock(buffered_, extent, F_WRLCK, path_);
}

Result<void> SystemFile::punch(Extent extent) {
    SF_ASSERT(page_floor(extent.begin) == extent.begin && page_floor(extent.end) == extent.end);
    const int failure = fallocate(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE, extent);
    if (failure == 0 || failure == EOPNOTSUPP) return {};
    return system_failure(failure, "free space in", path_);
}

Offset SystemFile::skip_zeros(Offset offset) {
    const off_t data = lseek(buffered_.get(), to_off(offset), SEEK_DATA);
    if (data >= 0) return Offset{static_cast<std::uint64_t>(data)};
    // ENXIO means that only zeros follow. After any other failure nothing is skipped, and the
    // caller's read reports what is wrong.
    return errno == ENXIO ? Offset{max_number} : offset;
}

Result<std::uint64_t> SystemFile::free_bytes() {
    struct statvfs status{};
    if (uninterrupted([&] { return fstatvfs(buffered_.get(), &status); }) != 0) {
        return system_failure(errno, "examine the file system of", path_);
    }
    return std::uint64_t{status.f_bavail} * status.f_frsize;
}

Result<PathState> SystemFile::state_of(const std::filesystem::path& path) {
    // `statx` can leave out the file's timestamps, which `stat` cannot. Asking for them would make
    // the kernel update the inode at the next write, and so slow that write down.
    struct statx named{};
    const bool is_there = statx(AT_FDCWD, path.c_str(), 0, STATX_INO, &named) == 0;
    // EACCES is not treated as an error, because a process may lose the right to look at the path
    // after it has opened the file, as when it drops its privileges.
    const bool is_hidden = !is_there && errno == EACCES;
    if (!is_there && !is_hidden && errno != ENOENT && errno != ENOTDIR && errno != ELOOP) {
        return system_failure(errno, "examine", path);
    }
    if (is_there && named.stx_ino == inode_ && device_of(named) == device_)
        return PathState::unchanged;
    struct statx own{};
    if (statx(buffered_.get(), "", AT_EMPTY_PATH, STATX_INO | STATX_NLINK, &own) != 0) {
        return system_failure(errno, "examine", path_);
    }
    if (!is_there && own.stx_nlink == 0) return PathState::deleted;
    if (!is_there) return is_hidden ? PathState::unchanged : PathState::renamed;
    inode_ = own.stx_ino;
    device_ = device_of(own);
    const bool is_same = named.stx_ino == own.stx_ino && device_of(named) == device_of(own);
    return is_same ? PathState::unchanged : PathState::replaced;
}

const Descriptor& SystemFile::holder_of(LockByte byte) const {
    // The write lock consists of two locked bytes, one locked through the buffered descriptor and
    // one through the direct one. When a process is killed, the kernel keeps a descriptor's lock
    // until the writes through that descriptor have ended. So no other process gets the write lock
    // while a write of either kind is outstanding.
    return byte == LockByte::direct && direct_ ? direct_ : buffered_;
}

Result<bool> SystemFile::set_lock(LockByte byte, short type) {
    return set_range_lock(holder_of(byte), place_of(byte), type, path_);
}

Result<bool> SystemFile::is_locked_by_another(LockByte byte) {
    return SF_TRY(find_range_lock(holder_of(byte), place_of(byte), F_WRLCK, path_)).has_value();
}

Result<bool> SystemFile::try_lock() {
    // Holding the buffered byte during a try that must fail would hide orphaned writes.
    if (SF_TRY(is_locked_by_another(LockByte::direct))) return false;
    if (!SF_TRY(set_lock(LockByte::buffered, F_WRLCK))) return false;
    Result<bool> locked = set_lock(LockByte::direct, F_WRLCK);
    if (!locked.value_or(false)) SF_TRY(set_lock(LockByte::buffered, F_UNLCK));
    return locked;
}

Result<void> SystemFile::unlock() {
    SF_TRY(set_lock(LockByte::direct, F_UNLCK));
    SF_TRY(set_lock(LockByte::buffered, F_UNLCK));
    return {};
}

Result<void> SystemFile::want_lock(bool wanted) {
    SF_TRY(set_lock(LockByte::wanted, wanted ? F_RDLCK : F_UNLCK));
    return {};
}

Result<bool> SystemFile::is_locked() {
    const Extent both{place_of(LockByte::buffered).begin, place_of(LockByte::direct).end};
    return SF_TRY(find_range_lock(buffered_, both, F_WRLCK, path_)).has_value();
}

Result<bool> SystemFile::has_orphaned_writes() {
    // A live writer never holds the direct byte alone. A killed one does once it has ended, unless
    // a queued read keeps its buffered descriptor open too.
    return SF_TRY(is_locked_by_another(LockByte::direct)) &&
           !SF_TRY(is_locked_by_another(LockByte::buffered));
}

Result<bool> SystemFile::lock_wanted() {
    return is_locked_by_another(LockByte::wanted);
}

Result<bool> SystemFile::claim(Claim claim, ClaimMode mode) {
    constexpr std::array<short, 3> types{F_UNLCK, F_RDLCK, F_WRLCK};
    return set_lock(claim == Claim::retention ? LockByte::retention : LockByte::freed_bytes,
                    types.at(static_cast<std::size_t>(mode)));
}

std::unique_ptr<IoQueue> SystemFile::queue() {
    if (io_path_ == IoPath::plain || !direct_) return nullptr;
    return make_ring(buffered_.get(), direct_.get());
}

Result<std::unique_ptr<Watch>> SystemFile::watch() {
    return make_system_watch(buffered_.get(), path_);
}

void SystemFile::announce() {
    // Touching the file's times raises an inotify event. If that fails, watchers wake when a slot
    // is next written.
    futimens(buffered_.get(), nullptr);
}

}  // namespace streamfile::detail
