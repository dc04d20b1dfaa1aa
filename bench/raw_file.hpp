#pragma once

#include "bench/workload.hpp"
#include "engine/io/descriptor.hpp"
#include "format/try.hpp"

#include <sys/stat.h>
#include <unistd.h>
#include <cerrno>
#include <filesystem>
#include <utility>

namespace streamfile::bench {

/// An open file of whole chunks, whose errors name it.
class RawFile {
public:
    static Result<RawFile> open(const std::filesystem::path& path, int flags) {
        auto descriptor = detail::Descriptor::open(path, flags, 0600);
        if (!descriptor) return detail::system_failure(errno, "open", path);
        return RawFile{path, std::move(descriptor)};
    }

    [[nodiscard]] int descriptor() const { return descriptor_.get(); }

    [[nodiscard]] tl::unexpected<Error> failure(int number, std::string_view action) const {
        return detail::system_failure(number, action, path_);
    }

    /// Judges the result of a read or write of one chunk: a count of bytes, or `-errno`.
    [[nodiscard]] Result<void> check_whole(ssize_t result, std::string_view action) const {
        if (result < 0) return failure(static_cast<int>(-result), action);
        if (result == ssize_t{chunk_bytes}) return {};
        return detail::fail(ErrorCode::io, "could {} only {} of {} bytes of {}: is the disk full?",
                            action, result, chunk_bytes, path_.string());
    }

    [[nodiscard]] Result<std::uint64_t> chunks() const {
        struct stat status{};
        if (::fstat(descriptor(), &status) < 0) return failure(errno, "stat");
        return status.st_size / chunk_bytes;
    }

    [[nodiscard]] Result<void> sync() const {
        if (::fdatasync(descriptor()) < 0) return failure(errno, "sync");
        return {};
    }

private:
    RawFile(std::filesystem::path path, detail::Descriptor descriptor)
        : path_(std::move(path)), descriptor_(std::move(descriptor)) {}

    std::filesystem::path path_;
    detail::Descriptor descriptor_;
};

}  // namespace streamfile::bench
