#pragma once

#include "engine/io/descriptor.hpp"
#include "engine/io/disk.hpp"
#include "engine/io/range_lock.hpp"

#include <atomic>

namespace streamfile::detail {

/// A file of the operating system. Its fields are constant or atomic, so it needs no mutex.
class SystemFile final : public File {
public:
    /// `direct` is the same file opened with O_DIRECT, or holds nothing.
    SystemFile(std::filesystem::path path, Descriptor buffered, Descriptor direct, IoPath io_path);

    Result<std::size_t> read(Offset offset, std::span<char> into, ReadFrom from) override;
    Result<void> write(Offset offset, std::string_view bytes) override;
    Result<void> sync() override;
    void write_behind(Extent extent) override;
    Result<FileSize> size() override;
    Result<Offset> truncate(Offset end) override;
    void allocate(Extent extent) override;
    Result<void> reserve(Extent extent) override;
    Result<std::unique_ptr<MappedStretch>> map(Extent extent, Offset unused) override;
    std::unique_ptr<HeldStretch> hold(Extent extent) override;
    Result<std::optional<Extent>> find_held(Extent extent) override;
    Result<void> punch(Extent extent) override;
    Offset skip_zeros(Offset offset) override;
    Result<std::uint64_t> free_bytes() override;
    Result<PathState> state_of(const std::filesystem::path& path) override;

    Result<bool> try_lock() override;
    Result<void> unlock() override;
    Result<bool> is_locked() override;
    Result<bool> has_orphaned_writes() override;
    Result<void> want_lock(bool wanted) override;
    Result<bool> lock_wanted() override;
    Result<bool> claim(Claim claim, ClaimMode mode) override;

    std::unique_ptr<IoQueue> queue() override;
    Result<std::unique_ptr<Watch>> watch() override;
    void announce() override;

private:
    /// The offsets of the bytes that advisory locks are put on. See "Locks" in docs/format.md.
    enum class LockByte : std::uint8_t { buffered, direct, wanted, freed_bytes, retention };

    static constexpr Extent place_of(LockByte byte) {
        return one_byte_at(static_cast<std::uint64_t>(byte));
    }

    Result<std::size_t> read_device(Offset offset, std::span<char> into);
    /// Returns 0 on success, and otherwise the `errno` value.
    int fallocate(int mode, Extent extent);
    /// The descriptor through which this handle locks the byte.
    [[nodiscard]] const Descriptor& holder_of(LockByte byte) const;
    /// Sets an `fcntl` lock of this type without waiting. Returns false if another handle's lock
    /// conflicts.
    Result<bool> set_lock(LockByte byte, short type);
    Result<bool> is_locked_by_another(LockByte byte);

    std::filesystem::path path_;
    Descriptor buffered_;
    Descriptor direct_;
    IoPath io_path_;
    /// What `state_of` last learnt of the file, which saves a system call after each sync.
    std::atomic<std::uint64_t> inode_{0};
    std::atomic<std::uint64_t> device_{0};
};

}  // namespace streamfile::detail
