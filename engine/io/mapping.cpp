#include "engine/io/mapping.hpp"

#include <linux/magic.h>
#include <linux/mman.h>  // for MADV_POPULATE_*, which musl lacks
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>
#include <algorithm>
#include <vector>

namespace streamfile::detail {

Result<Mapping> Mapping::for_writing(const Descriptor& file, Extent extent,
                                     const std::filesystem::path& path) {
    void* start = nullptr;
    int failure = 0;
    without_forks([&] {
        start = mmap(nullptr, extent.size(), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(),
                     static_cast<off_t>(to_bytes(extent.begin)));
        if (start == MAP_FAILED || madvise(start, extent.size(), MADV_DONTFORK) != 0)
            failure = errno;
    });
    Mapping mapping{start == MAP_FAILED ? nullptr : static_cast<char*>(start), extent.size()};
    if (failure != 0) return system_failure(failure, "map", path);
    return mapping;
}

Result<Mapping> Mapping::for_reading(const Descriptor& file, Extent extent,
                                     const std::filesystem::path& path) {
    void* start = mmap(nullptr, extent.size(), PROT_READ, MAP_SHARED, file.get(),
                       static_cast<off_t>(to_bytes(extent.begin)));
    if (start == MAP_FAILED) return system_failure(errno, "map", path);
    return Mapping{static_cast<char*>(start), extent.size()};
}

bool Mapping::is_cached() const {
    const auto system_page_bytes = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    std::vector<unsigned char> pages((bytes().size() + system_page_bytes - 1) / system_page_bytes);
    return mincore(bytes().data(), bytes().size(), pages.data()) == 0 &&
           std::ranges::all_of(pages, [](unsigned char page) { return (page & 1) != 0; });
}

bool Mapping::populate_for_reading() const {
    return uninterrupted(
               [&] { return madvise(bytes().data(), bytes().size(), MADV_POPULATE_READ); }) == 0;
}

bool Mapping::populate() const {
    // Each sync makes the pages read-only again, and large ones then take far fewer faults. This is
    // only advice, so a failure is ignored.
    madvise(bytes().data(), bytes().size(), MADV_HUGEPAGE);
    return uninterrupted(
               [&] { return madvise(bytes().data(), bytes().size(), MADV_POPULATE_WRITE); }) == 0;
}

void Mapping::Unmap::operator()(char* start) const {
    // In a forked child the addresses may by now belong to something else. `munmap` fails only on
    // bad arguments.
    if (process.is_current()) munmap(start, size_bytes);
}

Result<bool> copies_on_write(const Descriptor& file, const std::filesystem::path& path) {
    constexpr std::uint32_t zfs_magic = 0x2FC12FC1;
    constexpr std::uint32_t bcachefs_magic = 0xCA451A4E;
    struct statfs status{};
    if (uninterrupted([&] { return fstatfs(file.get(), &status); }) != 0) {
        return system_failure(errno, "examine the file system of", path);
    }
    const auto type = static_cast<std::uint32_t>(status.f_type);
    return type == BTRFS_SUPER_MAGIC || type == zfs_magic || type == bcachefs_magic;
}

}  // namespace streamfile::detail
