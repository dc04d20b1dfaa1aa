#pragma once

#include "engine/io/disk.hpp"

#include <array>
#include <atomic>

namespace streamfile::testing {

/// The real disk, with a count of the bytes read and with calls that can be made to fail.
class TappedDisk : public detail::Disk {
public:
    enum class Call : std::uint8_t { read, write, sync };

    /// Makes every such call fail with this `errno` value, or none with 0. A write that fails lands
    /// in half, as on a disk that fills.
    void fail(Call call, int number) { failures_.at(static_cast<std::size_t>(call)) = number; }
    [[nodiscard]] int failure(Call call) const {
        return failures_.at(static_cast<std::size_t>(call));
    }

    std::atomic<std::uint64_t> read_bytes{0};
    std::atomic<std::uint64_t> syncs{0};
    std::atomic<std::uint64_t> queued_requests{0};
    /// Makes requests to a queue end after one page, as the kernel may.
    std::atomic<bool> shortens_requests{false};
    /// Makes it seem that nothing is in the page cache.
    std::atomic<bool> is_cold{false};
    /// From here on the device holds zeros, whatever the page cache shows.
    std::atomic<std::uint64_t> device_end_bytes{UINT64_MAX};

    Result<std::shared_ptr<detail::File>> open(const std::filesystem::path& path,
                                               const Options& options) override;
    Result<void> create(const std::filesystem::path& path, std::string_view bytes) override {
        return real_->create(path, bytes);
    }
    Result<void> sync_directory_of(const std::filesystem::path& path) override {
        return real_->sync_directory_of(path);
    }
    Result<std::uint64_t> random() override { return real_->random(); }

private:
    std::shared_ptr<detail::Disk> real_ = detail::system_disk();
    std::array<std::atomic<int>, 3> failures_{};
};

}  // namespace streamfile::testing
