#pragma once

#include "engine/io/disk.hpp"
#include "tests/torture/dice.hpp"

#include <string>
#include <vector>

namespace streamfile::testing {

/// The bytes of one simulated file. It tracks what the page cache shows, what has been sent to the
/// device, and what the device holds durably.
class FakeInode {
public:
    /// Creates a file whose contents are already durable.
    explicit FakeInode(std::string_view bytes) : cached_(bytes), sent_(bytes), durable_(bytes) {}

    /// Copies bytes into `into`, and returns their number. `ReadFrom::device` first replaces the
    /// cached pages of that range with what the device has.
    std::size_t read(std::uint64_t offset, std::span<char> into, detail::ReadFrom from);
    void write(std::uint64_t offset, std::string_view bytes);
    void resize(std::uint64_t size);
    void punch(std::uint64_t offset, std::uint64_t size);

    void sync();
    /// Simulates a failed sync. Some unsynced changes reach the device and the others never will,
    /// although the page cache still shows them.
    void fail_sync(Dice& dice);
    /// Simulates a power cut. Each unsynced sector is kept, lost or filled with garbage, and the
    /// file ends up with any of the sizes that it has had since the last sync.
    void lose_power(Dice& dice);

    [[nodiscard]] const std::string& cached() const { return cached_; }
    [[nodiscard]] std::uint64_t disk_bytes() const {
        return detail::excess(cached_.size(), punched_bytes_);
    }
    /// Whether the extent lies within the file, and after all holes that were ever punched.
    [[nodiscard]] bool is_allocated(detail::Extent extent) const {
        return to_bytes(extent.begin) >= punched_end_ && to_bytes(extent.end) <= cached_.size();
    }
    /// The number of syncs that have failed. As in Linux, each descriptor that was open during a
    /// failure reports it once.
    [[nodiscard]] std::uint64_t failed_syncs() const { return failed_syncs_; }

private:
    struct Change {
        enum class Kind : std::uint8_t { write, punch, resize };
        Kind kind = Kind::write;
        std::uint64_t offset = 0;
        std::string bytes;
        std::uint64_t size_after = 0;
    };

    void change(Change::Kind kind, std::uint64_t offset, std::string bytes);
    void land_in_part(Dice& dice, bool may_lose_size);

    std::string cached_;
    /// What the device holds once all of `unsynced_` has landed.
    std::string sent_;
    std::string durable_;
    std::vector<Change> unsynced_;
    std::uint64_t punched_bytes_ = 0;
    std::uint64_t punched_end_ = 0;
    std::uint64_t failed_syncs_ = 0;
};

}  // namespace streamfile::testing
