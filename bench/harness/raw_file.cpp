#include "bench/harness/raw_file.hpp"

#include "format/errors/try.hpp"

#include <unistd.h>

namespace streamfile::bench {

Result<RawFile> RawFile::open(const std::filesystem::path& path, int flags) {
    auto descriptor = detail::Descriptor::open(path, flags, 0600);
    if (!descriptor) return detail::system_failure(errno, "open", path);
    return RawFile{path, std::move(descriptor)};
}

tl::unexpected<Error> RawFile::failure(int number, std::string_view action) const {
    return detail::system_failure(number, action, path_);
}

Result<void> RawFile::check_whole(ssize_t result, std::size_t size, std::string_view action) const {
    if (result < 0) return failure(static_cast<int>(-result), action);
    if (std::cmp_equal(result, size)) return {};
    return detail::fail(ErrorCode::io, "could {} only {} of {} bytes of {}: is the disk full?",
                        action, result, size, path_.string());
}

Result<std::string_view> RawFile::read(std::uint64_t offset, std::span<char> into) const {
    const ssize_t size =
        ::pread(descriptor(), into.data(), into.size(), static_cast<off_t>(offset));
    if (size < 0) return failure(errno, "read");
    return std::string_view{into.data(), static_cast<std::size_t>(size)};
}

Result<void> RawFile::write(std::uint64_t offset, std::string_view bytes) const {
    const ssize_t size =
        ::pwrite(descriptor(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    return check_whole(size < 0 ? -errno : size, bytes.size(), "write");
}

Result<void> RawFile::resize(std::uint64_t size_bytes) const {
    if (::ftruncate(descriptor(), static_cast<off_t>(size_bytes)) < 0) return failure(errno, "cut");
    return {};
}

Result<std::uint64_t> RawFile::size() const {
    const off_t end = ::lseek(descriptor(), 0, SEEK_END);
    if (end < 0) return failure(errno, "find the size of");
    return end;
}

Result<void> RawFile::sync() const {
    if (::fdatasync(descriptor()) < 0) return failure(errno, "sync");
    return {};
}

}  // namespace streamfile::bench
