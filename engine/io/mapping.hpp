#pragma once

#include "engine/io/descriptor.hpp"
#include "format/bytes/offset.hpp"

#include <filesystem>
#include <memory>
#include <span>

namespace streamfile::detail {

/// Owns a shared mapping of a part of a file.
class Mapping {
public:
    /// `extent` must start at a multiple of the system's page size. `path` is for messages. A
    /// forked child does not inherit the mapping, which would keep the parent's locks on that file
    /// alive.
    static Result<Mapping> for_writing(const Descriptor& file, Extent extent,
                                       const std::filesystem::path& path);
    /// A forked child inherits this kind, since it may use the records that lie in it.
    static Result<Mapping> for_reading(const Descriptor& file, Extent extent,
                                       const std::filesystem::path& path);

    [[nodiscard]] std::span<char> bytes() const {
        return {start_.get(), start_.get_deleter().size_bytes};
    }

    /// Makes all pages writable now, in units as large as the kernel will give. Returns false where
    /// a store would have raised SIGBUS, and on a kernel before 5.14.
    [[nodiscard]] bool populate() const;
    /// The same for loads.
    [[nodiscard]] bool populate_for_reading() const;
    /// Whether all pages are in the page cache. The kernel always says so to a process that may not
    /// write to the file.
    [[nodiscard]] bool is_cached() const;

private:
    struct Unmap {
        std::size_t size_bytes;
        ProcessStamp process;
        void operator()(char* start) const;
    };

    Mapping(char* start, std::size_t size_bytes) : start_(start, Unmap{size_bytes, {}}) {}

    std::unique_ptr<char, Unmap> start_;
};

/// Whether the file system of `file` is known to need new space for each change to a file. On a
/// full disk, a store to a mapping then raises SIGBUS even where space was allocated.
Result<bool> copies_on_write(const Descriptor& file, const std::filesystem::path& path);

}  // namespace streamfile::detail
