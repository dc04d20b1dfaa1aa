#pragma once

#include "engine/io/disk.hpp"
#include "tests/torture/dice.hpp"

#include <string>
#include <vector>

namespace streamfile::testing {

/// The bytes of one file: in the page cache, on their way to the device, and on it.
class FakeInode {
public:
    /// All of `bytes` is durable.
    explicit FakeInode(std::string_view bytes) : cached_(bytes), sent_(bytes), durable_(bytes) {}

    /// A read from the device also drops those pages from the cache.
    std::size_t read(std::uint64_t offset, std::span<char> into, detail::ReadFrom from);
    void write(std::uint64_t offset, std::string_view bytes);
    void resize(std::uint64_t size);
    void punch(std::uint64_t offset, std::uint64_t size);

    void sync();
    /// Some of what was unsynced reaches the device and the rest never will, though the cache goes
    /// on showing it.
    void fail_sync(Dice& dice);
    /// Each unsynced sector is kept, lost or garbage, and the size is any that the file has had.
    void lose_power(Dice& dice);

    [[nodiscard]] const std::string& cached() const { return cached_; }
    [[nodiscard]] std::uint64_t disk_bytes() const {
        return detail::excess(cached_.size(), punched_bytes_);
    }
    /// Linux tells each descriptor that was open at the time, once.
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
    std::uint64_t failed_syncs_ = 0;
};

}  // namespace streamfile::testing
