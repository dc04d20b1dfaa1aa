#include "engine/io/range_lock.hpp"

#include "format/errors/assert.hpp"

#include <fcntl.h>

namespace streamfile::detail {
namespace {

struct flock lock_on(Extent bytes, short type) {
    SF_ASSERT(bytes.begin < bytes.end);
    struct flock range{};
    range.l_type = type;
    range.l_start = static_cast<off_t>(to_bytes(bytes.begin));
    range.l_len = static_cast<off_t>(bytes.size());
    return range;
}

}  // namespace

Result<bool> set_range_lock(const Descriptor& file, Extent bytes, short type,
                            const std::filesystem::path& path) {
    struct flock range = lock_on(bytes, type);
    if (uninterrupted([&] { return fcntl(file.get(), F_OFD_SETLK, &range); }) == 0) return true;
    if (errno == EAGAIN || errno == EACCES) return false;
    return system_failure(errno, "lock", path);
}

Result<std::optional<Extent>> find_range_lock(const Descriptor& file, Extent bytes, short type,
                                              const std::filesystem::path& path) {
    struct flock range = lock_on(bytes, type);
    if (fcntl(file.get(), F_OFD_GETLK, &range) != 0) return system_failure(errno, "lock", path);
    if (range.l_type == F_UNLCK) return std::nullopt;
    // A length of 0 stands for all bytes from the start on.
    const Offset begin{static_cast<std::uint64_t>(range.l_start)};
    return Extent{begin, range.l_len == 0 ? bytes.end : begin + range.l_len};
}

}  // namespace streamfile::detail
