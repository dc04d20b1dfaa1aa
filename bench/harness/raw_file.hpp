#pragma once

#include "engine/io/descriptor.hpp"

#include <cstdint>
#include <filesystem>
#include <span>

namespace streamfile::bench {

/// An open file whose errors include its path. It is the baseline for the engine, so it shares no
/// I/O code with the engine.
class RawFile {
public:
    static Result<RawFile> open(const std::filesystem::path& path, int flags);

    [[nodiscard]] int descriptor() const { return descriptor_.get(); }
    [[nodiscard]] tl::unexpected<Error> failure(int number, std::string_view action) const;

    /// Fails unless a read or write transferred all `size` bytes. `result` is a count of bytes, or
    /// `-errno`.
    Result<void> check_whole(ssize_t result, std::size_t size, std::string_view action) const;
    /// Reads into `into`, and returns the bytes read. They are empty at the end of the file.
    Result<std::string_view> read(std::uint64_t offset, std::span<char> into) const;
    Result<void> write(std::uint64_t offset, std::string_view bytes) const;
    Result<void> resize(std::uint64_t size_bytes) const;
    Result<std::uint64_t> size() const;
    Result<void> sync() const;

private:
    RawFile(std::filesystem::path path, detail::Descriptor descriptor)
        : path_(std::move(path)), descriptor_(std::move(descriptor)) {}

    std::filesystem::path path_;
    detail::Descriptor descriptor_;
};

}  // namespace streamfile::bench
