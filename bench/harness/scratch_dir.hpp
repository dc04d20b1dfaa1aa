#pragma once

#include <streamfile/error.hpp>

#include <cstdint>
#include <filesystem>

namespace streamfile::bench {

/// A new directory for the benchmark's files, removed with all it holds.
class ScratchDir {
public:
    /// Fails unless the file system has `needed_bytes` free.
    static Result<ScratchDir> create(const std::filesystem::path& parent,
                                     std::uint64_t needed_bytes);
    ScratchDir(ScratchDir&& other) noexcept;
    ~ScratchDir();

    [[nodiscard]] const std::filesystem::path& path() const { return path_; }

    /// Removes all files and syncs the directory, so that the next system does not pay for the
    /// removal.
    [[nodiscard]] Result<void> clear() const;

    /// Takes the files out of the page cache. They must have been synced.
    [[nodiscard]] Result<void> make_cold() const;

    /// Reads the files into the page cache.
    [[nodiscard]] Result<void> make_warm() const;

    /// The sum of the files' sizes.
    [[nodiscard]] Result<std::uint64_t> size_bytes() const;

private:
    explicit ScratchDir(std::filesystem::path path);

    std::filesystem::path path_;
};

}  // namespace streamfile::bench
