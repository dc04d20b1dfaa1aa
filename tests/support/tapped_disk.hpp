#pragma once

#include "tests/support/forwarding_disk.hpp"

#include <array>
#include <atomic>
#include <functional>

namespace streamfile::testing {

/// The real disk, with counters and with calls that a test can intercept or make fail.
class TappedDisk : public ForwardingDisk {
public:
    TappedDisk() : ForwardingDisk(detail::system_disk()) {}

    enum class Call : std::uint8_t { read, write, sync };

    /// Makes every call of this kind fail with the `errno` value `number`, or work again if that is
    /// 0. A write that fails still writes half of its bytes, as on a disk that fills.
    void fail(Call call, int number) { failures_.at(static_cast<std::size_t>(call)) = number; }
    [[nodiscard]] int failure(Call call) const {
        return failures_.at(static_cast<std::size_t>(call));
    }

    std::atomic<std::uint64_t> read_bytes{0};
    std::atomic<std::uint64_t> syncs{0};
    std::atomic<std::uint64_t> queued_requests{0};
    /// Makes each queued I/O request transfer at most one page, as the kernel is allowed to.
    std::atomic<bool> shortens_requests{false};
    /// Makes it seem that nothing is in the page cache.
    std::atomic<bool> is_cold{false};
    /// Reads that bypass the page cache get zeros from this offset on.
    std::atomic<std::uint64_t> device_end_bytes{UINT64_MAX};
    /// Makes punching a hole do nothing, as on a file system that has no holes.
    std::atomic<bool> ignores_punches{false};
    /// Called before each call that changes a file or a name, except for queued (asynchronous)
    /// writes. Set it only while no other thread uses the disk.
    std::function<void(std::string_view call)> before_change = [](std::string_view) {};
    /// Called before each read, except for queued (asynchronous) reads. Set it only while no other
    /// thread uses the disk.
    std::function<void(std::uint64_t offset_bytes)> before_read = [](std::uint64_t) {};

    Result<void> rename(const Path& from, const Path& to, detail::CopyRole role) override;
    Result<void> sync_directory_of(const Path& path) override;

private:
    FilePointer wrap(FilePointer real) override;

    std::array<std::atomic<int>, 3> failures_{};
};

}  // namespace streamfile::testing
